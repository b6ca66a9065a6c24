# The six scales of the NASA Task Load Index (Hart and Staveland 1988), unweighted ("raw TLX").
title: The drive
every_item: {min: 0, max: 100, step: 5, labels: {0: Very low, 100: Very high}}
items:
  mental: {text: "Mental demand: how much thinking and attention did it take?"}
  physical: {text: "Physical demand: how much physical activity did it take?"}
  temporal: {text: "Temporal demand: how much time pressure did you feel?"}
  performance: {text: "Performance: how well did you do?", labels: {0: Perfect, 100: Failure}}
  effort: {text: "Effort: how hard did you have to work?"}
  frustration: {text: "Frustration: how irritated or discouraged were you?"}
scores:
  raw_tlx: {weight: 0.16666667, items: [mental, physical, temporal, performance, effort, frustration]}
