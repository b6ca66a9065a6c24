# The Karolinska Sleepiness Scale (Åkerstedt and Gillberg 1990), asked after a takeover about the time before it.
title: Sleepiness before the alert
items:
  kss:
    text: How sleepy did you feel in the five minutes before the alert?
    max: 9
    labels: {1: Extremely alert, 3: Alert, 5: Neither alert nor sleepy, 7: "Sleepy, but no effort to stay awake", 9: "Very sleepy, fighting sleep"}
