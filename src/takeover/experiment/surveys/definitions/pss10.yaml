# The form and scoring of the 10-item Perceived Stress Scale (Cohen and Williamson 1988). Its item texts are
# not included: paste in your lab's licensed copy, in its order, and then add pss10 to a survey step in study.yaml.
title: The last month
instruction: ""
every_item: {min: 0, max: 4, labels: {0: Never, 4: Very often}}
items:
  pss_1: {text: ""}
  pss_2: {text: ""}
  pss_3: {text: ""}
  pss_4: {text: "", reversed: true}
  pss_5: {text: "", reversed: true}
  pss_6: {text: ""}
  pss_7: {text: "", reversed: true}
  pss_8: {text: "", reversed: true}
  pss_9: {text: ""}
  pss_10: {text: ""}
scores:
  pss10: {items: [pss_1, pss_2, pss_3, pss_4, pss_5, pss_6, pss_7, pss_8, pss_9, pss_10]}
