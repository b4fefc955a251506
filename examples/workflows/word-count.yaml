description: Count the words of each sentence side by side, then add up the counts.
labels: [example]
params:
  - name: sentences
    default: '["the quick brown fox", "jumps over", "the lazy dog"]'
    description: A JSON array of sentences
steps:
  - id: each
    foreach:
      items: ${params.sentences}
      max_concurrent: 3
      steps:
        - id: count
          env:
            SENTENCE: ${foreach.item}
          run: echo "words=$(printf %s "$SENTENCE" | wc -w | tr -d ' ')" >> "$DAGU_OUTPUT_FILE"
          outputs:
            - name: words
      collect:
        words: ${steps.count.outputs.words}
    output: COUNTS
  - id: total
    depends: each
    action: jq.filter
    with:
      data: ${env.COUNTS}
      filter: '[.outputs[].words | tonumber] | add'
