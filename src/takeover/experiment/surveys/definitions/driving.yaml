title: Your driving
items:
  driving_years: {text: "For how many years have you been driving?", type: number, min: 0, max: 90}
  km_per_year: {text: "About how many kilometres do you drive in a year?", type: number, min: 0, max: 300000}
  simulator_experience: {text: "How much have you used driving simulators or driving games?", labels: {1: Never, 7: Very often}}
  confidence: {text: "How well do you think you handle an emergency on the road?", labels: {1: Very badly, 7: Very well}}
