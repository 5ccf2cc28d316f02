repos:
  - repo: https://github.com/warren/warren
    rev: main # pre-commit autoupdate pins it
    hooks:
      - id: warren-validate
        name: warren validate (staging)
        args: [topology, --var-file, values/staging.yaml]
      - id: warren-validate
        name: warren validate (production)
        args: [topology, --var-file, values/production.yaml]
