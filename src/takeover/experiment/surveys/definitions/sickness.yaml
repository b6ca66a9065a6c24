# The Simulator Sickness Questionnaire (Kennedy, Lane, Berbaum and Lilienthal 1993).
title: Symptoms
instruction: How much does each of these affect you right now?
every_item: {min: 0, max: 3, labels: {0: None, 1: Slight, 2: Moderate, 3: Severe}}
items:
  discomfort: {text: General discomfort}
  fatigue: {text: Fatigue}
  headache: {text: Headache}
  eyestrain: {text: Eyestrain}
  focusing: {text: Difficulty focusing}
  salivation: {text: Increased salivation}
  sweating: {text: Sweating}
  nausea: {text: Nausea}
  concentrating: {text: Difficulty concentrating}
  fullness: {text: Fullness of head}
  blurred: {text: Blurred vision}
  dizzy_open: {text: Dizziness with eyes open}
  dizzy_closed: {text: Dizziness with eyes closed}
  vertigo: {text: Vertigo}
  stomach: {text: Stomach awareness}
  burping: {text: Burping}
scores:
  ssq_nausea: {weight: 9.54, items: [discomfort, salivation, sweating, nausea, concentrating, stomach, burping]}
  ssq_oculomotor: {weight: 7.58, items: [discomfort, fatigue, headache, eyestrain, focusing, concentrating, blurred]}
  ssq_disorientation: {weight: 13.92, items: [focusing, nausea, fullness, blurred, dizzy_open, dizzy_closed, vertigo]}
  ssq_total:
    weight: 3.74
    items: [discomfort, salivation, sweating, nausea, concentrating, stomach, burping,
            discomfort, fatigue, headache, eyestrain, focusing, concentrating, blurred,
            focusing, nausea, fullness, blurred, dizzy_open, dizzy_closed, vertigo]
