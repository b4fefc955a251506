# Every workflow inherits these keys. log_dir concerns a Dagu server, so import leaves it out and says so.
log_dir: /var/log/dagu
env:
  - TEAM: 운영팀
handler_on:
  failure:
    run: echo "$DAG_NAME failed. Tell $TEAM."
