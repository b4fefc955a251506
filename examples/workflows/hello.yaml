description: Greet someone. The smallest workflow with a parameter and two steps.
labels: [example]
params:
  - name: name
    default: world
    description: Who to greet
steps:
  - id: greet
    run: echo "Hello, $name!"
    output: GREETING
  - id: shout
    depends: greet
    run: echo "$GREETING" | tr '[:lower:]' '[:upper:]'
