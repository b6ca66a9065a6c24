# The Karolinska Sleepiness Scale (Åkerstedt and Gillberg 1990).
title: Sleepiness
items:
  kss:
    text: How sleepy have you felt in the last five minutes?
    max: 9
    labels: {1: Extremely alert, 3: Alert, 5: Neither alert nor sleepy, 7: "Sleepy, but no effort to stay awake", 9: "Very sleepy, fighting sleep"}
