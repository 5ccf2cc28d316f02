- id: warren-validate
  name: warren validate
  description: Check a RabbitMQ topology and lint its routing. Name the spec and its variables in args.
  language: golang
  entry: warren validate
  args: [topology]
  # Files refer to each other, so the whole spec is checked, also when one of them was only deleted.
  pass_filenames: false
  always_run: true
