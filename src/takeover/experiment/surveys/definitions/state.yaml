title: How you feel now
every_item: {labels: {1: Not at all, 7: Extremely}}
items:
  stress: {text: "How stressed are you?"}
  fatigue: {text: "How tired are you?"}
  drowsiness: {text: "How drowsy are you?"}
