- id: rulekeeper-review
  name: Review the staged changes against the rules
  entry: rulekeeper review --staged
  language: python
  pass_filenames: false
  always_run: true
  stages: [pre-commit]
