- id: pipeline-validate
  name: pipeline validate
  description: Check the syntax, references and shapes of model files.
  entry: pipeline validate
  language: python
  types: [yaml]
  files: (^|/)models/
