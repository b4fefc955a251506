# As cases.yaml. `error` is part of a run's or a step's error, and `outputs` are the run's.

- id: handlers-after-success
  spec: |
    handler_on:
      success: {run: 'echo "$DAG_RUN_STATUS $CROP"'}
      failure: {run: echo never}
      exit: {run: echo swept}
    steps:
      - {id: reap, run: echo barley, output: CROP}
  expect:
    status: succeeded
    outputs: {crop: barley}
    steps:
      onSuccess: {stdout: succeeded barley}
      onFailure: {status: not_started}
      onExit: {stdout: swept}

- id: failed-exit-handler-fails-the-run
  spec: |
    handler_on:
      exit: {run: exit 3}
    steps:
      - {id: work, run: "true"}
  expect: {status: failed, error: onExit}

- id: failed-init-aborts
  spec: |
    handler_on:
      init: {run: exit 1}
      abort: {run: 'echo ${context.run.status}'}
    steps:
      - {id: work, run: echo never}
  expect:
    status: aborted
    steps:
      work: {status: not_started}
      onAbort: {stdout: aborted}

- id: wait-handler-names-the-waiting-steps
  spec: |
    handler_on:
      wait: {run: 'echo "$DAG_WAITING_STEPS"; exit 1'}
      exit: {run: echo never}
    steps:
      - {id: one, run: "true", approval: {}}
      - {id: two, action: human.task, with: {prompt: Ready}}
  expect:
    status: waiting
    steps:
      onWait: {stdout: "one,two"}
      onExit: {status: not_started}

- id: run-timeout-aborts-steps-and-fails
  spec: |
    timeout_sec: 1
    handler_on:
      failure: {run: echo late}
    steps:
      - {id: slow, run: sleep 30}
      - {id: next, depends: slow, run: echo never}
  expect:
    status: failed
    error: timed out
    steps:
      slow: {status: aborted}
      next: {status: aborted}
      onFailure: {stdout: late}

- id: tolerated-failure-alone-fails
  spec: |
    steps:
      - {id: only, run: exit 1, continue_on: failed}
  expect: {status: failed}

- id: continue-on-output
  spec: |
    type: chain
    steps:
      - {id: probe, run: echo already exists; exit 1, continue_on: {output: ["re:^already"]}}
      - {id: next, run: echo on}
  expect: {status: partially_succeeded}

- id: retry-only-listed-codes
  spec: |
    type: chain
    steps:
      - id: flaky
        run: echo x >> tries; exit $(( $(grep -c x tries) + 6 ))
        retry_policy: {limit: 5, interval_sec: 0, exit_code: [7]}
        continue_on: failed
      - {id: count, run: 'echo $(grep -c x tries) ${flaky.exit_code}'}
  expect:
    status: partially_succeeded
    steps:
      count: {stdout: 2 8}

- id: repeat-until-own-output
  spec: |
    params: [{most: "9"}]
    steps:
      - id: poll
        run: echo x >> polls; grep -c x polls
        output: SEEN
        repeat_policy: {repeat: until, condition: "${SEEN}", expected: "3", limit: "${params.most}"}
  expect:
    status: succeeded
    outputs: {seen: "3"}

- id: outputs-reach-only-dependants
  spec: |
    max_active_steps: 1
    steps:
      - {id: first, run: echo private, output: NOTE}
      - {id: stranger, run: 'echo "[$NOTE]"'}
  expect:
    status: succeeded
    steps:
      stranger: {stdout: "[]"}

- id: max-active-steps-keeps-steps-apart
  spec: |
    max_active_steps: 1
    steps:
      - {id: a, run: mkdir lock; sleep 0.05; rmdir lock}
      - {id: b, run: mkdir lock; sleep 0.05; rmdir lock}
      - {id: c, run: mkdir lock; sleep 0.05; rmdir lock}
  expect: {status: succeeded}

- id: missing-secret-fails-before-any-step
  spec: |
    secrets: [{name: TOKEN, provider: env, key: ABSENT}]
    handler_on:
      failure: {run: echo told}
    steps:
      - {id: use, run: echo never}
  expect:
    status: failed
    error: ABSENT
    steps:
      use: {status: not_started}
      onFailure: {stdout: told}

- id: failed-eval-fails-the-run
  spec: |
    params: [{name: day, eval: $(exit 1)}]
    handler_on:
      exit: {run: echo bye}
    steps:
      - {id: use, run: echo never}
  expect:
    status: failed
    error: day
    steps:
      onExit: {stdout: bye}

- id: files-paths-and-logs-outlive-a-leg
  spec: |
    type: chain
    steps:
      - {id: write, run: 'echo kept > note; echo art > "$DAG_RUN_ARTIFACTS_DIR/a"; pwd', output: WHERE}
      - {id: loud, run: seq 1 50000}
      - {id: child, action: dag.run, with: {dag: nothing}}
      - {id: read, run: 'cat "$WHERE/note" "$DAG_RUN_ARTIFACTS_DIR/a"; tail -n 1 ${loud.stdout}'}
    ---
    name: nothing
    steps: [{action: noop}]
  expect:
    status: succeeded
    steps:
      read: {stdout: "kept\nart\n50000"}

- id: large-outputs-outlive-a-leg
  spec: |
    steps:
      - id: make
        run: printf '{"pad":"%0900000d","end":"ok"}' 1
        output: {a: {from: stdout, decode: json}, b: {from: stdout}, c: {from: stdout}, d: {from: stdout}}
      - {id: child, depends: make, action: dag.run, with: {dag: nothing}}
      - {id: read, depends: child, run: 'echo ${make.output.a.end}'}
    ---
    name: nothing
    steps: [{action: noop}]
  expect:
    status: succeeded
    steps:
      read: {stdout: ok}

- id: missing-child-fails-its-step
  spec: |
    steps:
      - {id: call, action: dag.run, with: {dag: nowhere}}
  expect:
    status: failed
    steps:
      call: {status: failed, error: nowhere}

- id: child-values-and-partial-success
  spec: |
    type: chain
    steps:
      - {id: call, action: dag.run, with: {dag: inner}}
      - {id: show, run: 'echo ${call.outputs.size}'}
    ---
    name: inner
    steps:
      - {action: outputs.write, with: {values: {size: large}}}
      - {run: exit 1, continue_on: failed}
  expect:
    status: partially_succeeded
    steps:
      call: {status: partially_succeeded}
      show: {stdout: large}

- id: child-that-calls-itself-stops-at-the-depth-limit
  spec: |
    steps:
      - {id: again, action: dag.run, with: {dag: case}}
  expect: {status: failed, error: 8 levels}

- id: child-times-out
  spec: |
    steps:
      - {id: call, action: dag.run, with: {dag: slow}, timeout_sec: 1}
    ---
    name: slow
    steps: [{run: sleep 30}]
  expect:
    status: failed
    steps:
      call: {status: failed, error: timed out}

- id: parallel-runs-every-child-despite-a-failure
  spec: |
    type: chain
    steps:
      - id: fan
        action: dag.run
        with: {dag: check, params: "n=${ITEM}"}
        parallel: {items: "1,2,2,3", max_concurrent: 1}
        output: ALL
        continue_on: failed
      - {id: show, run: 'echo ${ALL.summary.total} ${ALL.summary.failed}'}
    ---
    name: check
    params: [{n: "0"}]
    steps: [{run: test $n != 1}]
  expect:
    status: partially_succeeded
    steps:
      show: {stdout: 3 1}

- id: enqueue-succeeds-at-once
  spec: |
    type: chain
    steps:
      - {id: later, action: dag.enqueue, with: {dag: chore, queue: slow}, output: JOB}
      - {id: show, run: 'echo ${JOB.name} ${JOB.queue} ${JOB.status}'}
  dags:
    chore: "steps: [{run: exit 1}]"
  expect:
    status: succeeded
    steps:
      show: {stdout: chore slow queued}

- id: empty-foreach-succeeds
  spec: |
    steps:
      - id: none
        foreach: {items: "[]", steps: [{run: exit 1}]}
  expect:
    status: succeeded
    steps:
      none: {stdout: '{"summary":{"total":0,"succeeded":0,"failed":0},"items":[],"outputs":[]}'}

- id: foreach-with-children-sees-outer-outputs
  spec: |
    type: chain
    steps:
      - {id: stem, run: echo box, output: STEM}
      - id: each
        output: ALL
        foreach:
          items: [a, b, c]
          max_concurrent: 2
          steps:
            - {id: call, action: dag.run, with: {dag: say, params: {word: "${STEM}-${foreach.item}"}}, output: SAID}
          collect: {word: "${SAID.outputs.WORD}"}
      - {id: show, run: "echo '${ALL.outputs}'"}
    ---
    name: say
    params: [{word: none}]
    steps: [{run: echo $word, output: WORD}]
  expect:
    status: succeeded
    steps:
      show: {stdout: '[{"word":"box-a"},{"word":"box-b"},{"word":"box-c"}]'}

- id: state-is-kept-and-versioned
  spec: |
    type: chain
    steps:
      - {action: state.set, with: {key: "k/1", value: {n: 1}}}
      - {action: state.set, with: {key: "k/1", value: {n: 2}, expected_version: 1}}
      - {id: stale, action: state.set, with: {key: "k/1", value: 3, expected_version: 1}, continue_on: failed}
      - {action: state.list, with: {prefix: k/}, output: ALL}
      - {action: state.get, with: {key: "k/1"}, output: GOT}
      - {action: state.delete, with: {key: "k/1"}, output: GONE}
      - {id: show, run: 'echo ${GOT.value.n} ${GOT.version} ${ALL.entries[0].key} ${GONE.deleted}'}
  expect:
    status: partially_succeeded
    steps:
      stale: {status: failed}
      show: {stdout: 2 2 k/1 true}

- id: odd-json-survives-being-stored
  spec: |
    type: chain
    steps:
      - id: odd
        run: |
          printf '%s' '{"big":123456789012345678901234567890,"half":"\ud800"}'
        output: {all: {from: stdout, decode: json}}
      - {id: bytes, run: "printf '\\377ok'", output: RAW}
      - {id: show, run: 'echo ${odd.output.all.big}'}
      - id: deep
        run: for side in '[' ']'; do for n in $(seq 300); do printf $side; done; done
        output: {all: {from: stdout, decode: json}}
  expect:
    status: failed
    steps:
      show: {stdout: "123456789012345678901234567890"}
      deep: {status: failed, error: levels}

- id: failure-handler-reads-the-scheduler-log
  spec: |
    handler_on:
      failure: {run: 'grep -c "broken.*exit status 5" "$DAG_RUN_LOG_FILE"'}
    steps:
      - {id: broken, run: exit 5}
  expect:
    status: failed
    steps:
      onFailure: {stdout: "1"}

- id: delay-spaces-the-starts
  spec: |
    delay_sec: 1
    steps:
      - {id: first, run: sleep 0.2; touch done}
      - {id: second, run: test -e done}
  expect: {status: succeeded}

- id: exit-handler-hears-of-a-failed-success-handler
  spec: |
    handler_on:
      success: {run: exit 1}
      exit: {run: echo $DAG_RUN_STATUS}
    steps: ["true"]
  expect: {status: failed, steps: {onExit: {stdout: failed}}}

- id: positional-value-never-replaces-a-named-one
  spec: |
    params: [size: small, colour: red]
    steps: [echo $size $colour]
  params: size=large blue
  expect: {status: succeeded, steps: {cmd_1: {stdout: large blue}}}

- id: jq-and-sql-keep-the-names-that-they-bind
  spec: |
    params: [first, name: outer, step: 10]
    steps:
      - id: bound
        action: jq.filter
        with: {filter: '.a as $name | . as {b: [$step]} | $name + $step + ${step}', data: {a: 1, b: [2]}}
      - id: by_place
        action: sqlite.query
        with: {dsn: ":memory:", query: "select $2 as b, $1 as a", params: [own, two]}
      - id: by_name
        action: sqlite.query
        with: {dsn: ":memory:", query: "select $name as a, $step as b", params: {name: own}}
  expect:
    status: succeeded
    steps:
      bound: {stdout: "13"}
      by_place: {stdout: '{"a":"own","b":"two"}'}
      by_name: {stdout: '{"a":"own","b":10}'}

- id: whole-json-numbers-suit-shell-arithmetic
  spec: |
    env: {STOCK: '{"boxes": 10.0, "each": 1e3, "price": 2.5}'}
    steps: ["echo $((${STOCK.boxes} * ${STOCK.each})) ${STOCK.price}"]
  expect: {status: succeeded, steps: {cmd_1: {stdout: 10000 2.5}}}

- id: child-takes-a-list-as-json
  spec: |
    env: {QUOTE: 'a "b"'}
    steps:
      - {id: call, action: dag.run, with: {dag: child, params: {items: [1, "${QUOTE}"]}}, output: CHILD}
      - {id: show, depends: call, run: 'echo "${CHILD.outputs.GOT}"'}
    ---
    name: child
    steps: [{run: 'printf %s "$items"', output: GOT}]
  expect: {status: succeeded, steps: {show: {stdout: '[1,"a \"b\""]'}}}

- id: rejects-a-guard-that-would-be-ignored
  spec: |
    steps: [{action: state.delete, with: {key: cursor, expected_version: 3}}]
  expect: {valid: false, error_contains: "'expected_version' in 'state.delete' is not supported"}

- id: operator-words-hold-references
  spec: |
    params: [size: large]
    env: {SET: own, EMPTY: "", OTHER: spare}
    steps:
      - id: text
        action: log.write
        with: {message: "${SET:-$OTHER} ${EMPTY:-${OTHER}} ${EMPTY:-${params.size}} '${SET:-$OTHER}'"}
      - {id: shell, run: 'echo ${UNSET:-${params.size}} "${UNSET:-$OTHER}"'}
  expect:
    status: succeeded
    steps: {text: {stdout: "own spare large '${SET:-$OTHER}'"}, shell: {stdout: large spare}}

- id: step-may-be-called-context
  spec: |
    steps:
      - {id: context, run: echo gathered, output: NOTES}
      - {id: use, depends: context, run: "echo ${context.output} ${context.step.id}"}
  expect: {status: succeeded, steps: {use: {stdout: gathered use}}}
