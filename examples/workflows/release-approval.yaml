description: Run two checks side by side, then wait for a person before publishing.
labels: [example]
params:
  - name: version
    default: 1.0.0
    max_length: 20
steps:
  - id: draft
    run: printf 'Release %s\n- Faster reports\n' "$version" > notes.txt
  - id: check_title
    depends: draft
    run: grep -F "Release $version" notes.txt
  - id: check_changes
    depends: draft
    run: grep -c '^- ' notes.txt
  - id: review
    depends: [check_title, check_changes]
    run: cat notes.txt
    approval:
      prompt: Publish these release notes?
      input: [COMMENT]
  - id: publish
    depends: review
    run: echo "Published $version. ${COMMENT:-No comment.}"
handler_on:
  failure:
    run: echo "Release $version was not published."
