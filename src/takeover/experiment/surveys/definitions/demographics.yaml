title: About you
items:
  age: {text: "How old are you, in years?", type: number, min: 16, max: 110}
  gender: {text: "What is your gender?", type: choice, choices: [female, male, another, prefer not to say]}
  handedness: {text: "Which hand do you write with?", type: choice, choices: [left, right, either]}
  watch_wrist: {text: "Which wrist is the watch on?", type: choice, choices: [left, right, no watch]}
