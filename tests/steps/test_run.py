"""`run` in its forms: shells, environments, processes and their output."""

import os
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest

from shiftdesk.language.plan import ContinueOn, ShellText, Step
from shiftdesk.runner import memory
from shiftdesk.runner.steps import process as processes
from shiftdesk.runner.steps.attempt import Io
from shiftdesk.runner.steps.execute import execute
from tests.support.waiting import eventually


def is_gone(pid):
    try:
        process = psutil.Process(int(pid))
        for _ in range(100):
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
            psutil.wait_procs([process], timeout=0.02)
    except psutil.NoSuchProcess:
        return True
    return False


def test_streams_are_logged_apart_also_on_failure(bench):
    result = bench.run("echo out; echo err >&2; exit 7")
    assert (result.stdout, result.stderr) == ("out\n", "err\n")
    assert (result.outcome.exit_code, result.error) == (7, "exit status 7")


def test_merged_logs_keep_the_order(bench):
    assert bench.run("echo a; echo b >&2; echo c", merge_logs=True).printed == "a\nb\nc\n"


@pytest.mark.parametrize(
    ("run", "root_shell", "stdout"),
    [
        (ShellText(script="echo a\nfalse\necho b"), (), "a\n"),
        (ShellText(script="false\necho b", shell=("sh",)), (), "b\n"),
        (ShellText(script="echo a\nfalse\necho b"), ("bash", "--noprofile"), "a\n"),
        (ShellText(lines=("echo a; false; echo b",)), ("bash", "-c"), "a\n"),
        (ShellText(lines=("echo a", "exit 9", "echo b")), (), "a\n"),
        (ShellText(lines=("x=1", "echo x$x")), (), "x\n"),
        (ShellText(script="#!/usr/bin/env python3\nprint(6 * 7)"), (), "42\n"),
        (ShellText(script="#!/usr/bin/env python3\necho sh", shell=("sh",)), (), "sh\n"),
        (ShellText(script="print('legacy')", interpreter="python3 -S"), (), "legacy\n"),
        (ShellText(lines=("print(1)",), shell=("python3",)), (), "1\n"),
        (ShellText(lines=("echo $nope",), shell=("sh",), shell_args=("-u",)), (), ""),
    ],
)
def test_forms_and_shells(bench, run, root_shell, stdout):
    assert bench.start(shell=root_shell).step(run=run).stdout == stdout


def test_a_missing_shell_is_named(bench):
    result = bench.step(run=ShellText(lines=("true",), shell=("no-such-shell",)))
    assert result.outcome.exit_code == 127
    assert "no-such-shell" in result.error


def test_positional_params_are_the_shells_arguments(bench):
    bench.start({"1": "a b", "2": "c"})
    assert bench.run("""echo "$1|$2" | awk '{print $1}'; echo "$2" """).printed == "a\nc\n"


def test_a_positional_param_keeps_its_place_after_a_named_one(bench):
    assert bench.start({"first": "a", "2": "b"}).run('echo "$2"').printed == "b\n"


def test_the_servers_variables_stay_out(bench, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "server")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "server")
    printed = bench.start().run("env").printed
    assert "=server" not in printed
    assert "DAG_RUN_ID=r1" in printed


def test_working_dir_is_created_below_the_runs(bench):
    bench.start(working_dir="outer", env=(("SUB", "inner"),))
    assert bench.run("pwd", working_dir="${SUB}").printed == f"{bench.work}/outer/inner\n"


@pytest.mark.parametrize("has_pidfd", [True, False])
def test_timeout_kills_the_whole_group(bench, monkeypatch, has_pidfd):
    if not has_pidfd:
        monkeypatch.delattr(os, "pidfd_open", raising=False)
    assert bench.run("echo fine").printed == "fine\n"
    result = bench.run("sleep 60 & echo $!; exec >&- 2>&-; wait", timeout_sec=0.3)
    assert (result.outcome.exit_code, result.outcome.timed_out) == (124, True)
    assert is_gone(result.stdout)


def test_a_program_that_never_stops_printing_still_times_out(bench):
    step = Step("yes", run=ShellText(lines=("yes",)), timeout_sec=0.1)
    assert execute(
        step, bench.scope.for_step(step, None), Io(len, len, bench.cancel, bench.services)
    ).timed_out


def test_stop_sends_the_chosen_signal(bench):
    bench.on_output = lambda chunk: chunk == b"ready\n" and bench.cancel.stop("SIGUSR1", 30)
    result = bench.run("trap 'echo tidy; exit 0' USR1; echo ready; while :; do sleep 0.05 || :; done")
    assert result.outcome.stopped
    assert result.stdout == "ready\ntidy\n"


def test_stop_kills_after_the_grace_period(bench):
    bench.on_output = lambda _: bench.cancel.stop("SIGTERM", 0.05)
    result = bench.run("trap '' TERM; echo ready; sleep 60")
    assert (result.outcome.stopped, result.outcome.exit_code) == (True, 137)


def test_a_stopped_step_starts_nothing(bench):
    bench.cancel.stop()
    assert bench.run("touch started").outcome.stopped
    assert not (bench.work / "started").exists()


def test_a_background_process_neither_hangs_its_step_nor_dies_with_it(bench):
    os.mkfifo(bench.work / "ask")
    os.mkfifo(bench.work / "answer")
    pid = bench.run("(cat ask; echo alive > answer; sleep 60) & echo $!").printed
    assert bench.run("echo noise > ask; cat answer", timeout_sec=10).printed == "alive\n"
    bench.cancel.kill_leftovers()
    assert is_gone(pid)


def test_steps_leave_no_descriptors_threads_or_files(bench):
    def used():
        return psutil.Process().num_fds(), threading.active_count(), len(list(bench.root.iterdir()))

    before = used()
    bench.run("echo a=1 >> $DAGU_OUTPUT_FILE\n", declared_outputs={"a": "string"})
    bench.step(run=ShellText(lines=("true",), shell=("no-such-shell",)))
    assert all(now <= then for now, then in zip(used(), before, strict=True))


def test_large_output_streams_in_bounded_memory(bench):
    sizes = []
    step = Step("big", run=ShellText(lines=("head -c 20000000 /dev/zero",)), output="BIG")
    scope = bench.start(secret_values={"KEY": "hunter2"}).scope.for_step(step, None)
    tracemalloc.start()
    outcome = execute(step, scope, Io(lambda chunk: sizes.append(len(chunk)), len, bench.cancel, None))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(sizes) == 20_000_000
    assert peak < 8_000_000
    assert "max_output_size" in outcome.error


def test_an_output_too_large_for_the_environment_still_reaches_the_shell(bench):
    bench.run("head -c 300000 /dev/zero | tr '\\0' x", id="big", output="BIG")
    assert bench.run('printf %s "$BIG" | wc -c').printed.strip() == "300000"
    assert bench.run("printf %s ${big.output} | wc -c").printed.strip() == "300000"
    other = bench.run("echo unrelated")
    assert other.printed == "unrelated\n"
    assert "BIG" in other.stderr


def test_many_large_outputs_do_not_stop_later_steps(bench):
    bench.start(env=tuple((f"V{n}", "x" * 100_000) for n in range(40)))
    assert bench.run('echo "${#V0} ${#V39}"').printed == "100000 100000\n"


def test_copies_go_to_files_and_masked_artifacts(bench):
    bench.start(secret_values={"KEY": "hunter2"})
    result = bench.run("echo $KEY; echo bad >&2", stdout_file="a/out", stdout_artifact="o", stderr_file="err")
    assert result.printed == (bench.artifacts / "o").read_text() == "*******\n"
    assert (bench.work / "a/out").read_text() == "hunter2\n"
    assert (bench.work / "err").read_text() == "bad\n"


def test_an_artifact_path_cannot_leave_by_a_reference(bench):
    assert "must stay inside" in bench.start({"p": "../x"}).run("true", stdout_artifact="${params.p}").error


@pytest.mark.parametrize(
    ("pattern", "matched"), [("known", True), ("re:^a k.*e$", True), ("re:^known", False), ("re:^$", False)]
)
def test_continue_on_output_searches_lines(bench, pattern, matched):
    result = bench.run("printf 'x\\na known issue'; exit 1", continue_on=ContinueOn(output=(pattern,)))
    assert result.outcome.output_matched is matched


def test_a_kill_for_want_of_memory_is_blamed_on_no_later_step(bench, monkeypatch, tmp_path):
    killed = tmp_path / "killed"
    monkeypatch.setattr(memory, "kills", lambda: int(killed.exists()))
    monkeypatch.setattr(processes, "_kills", memory.Kills())
    assert "memory ran out" in bench.run(f"touch {killed}; kill -9 $$").error
    assert bench.run("kill -9 $$").error == "exit status 137"


def test_a_kill_that_its_step_survives_is_not_blamed_on_the_next_one(bench, monkeypatch, tmp_path):
    began, killed, now = tmp_path / "began", tmp_path / "killed", [0]
    monkeypatch.setattr(memory, "kills", lambda: int(killed.exists()))
    monkeypatch.setattr(memory, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(processes, "_kills", memory.Kills())
    with ThreadPoolExecutor() as pool:
        greedy = pool.submit(bench.run, f"touch {began}; until test -e {killed}; do sleep 0.01; done")
        eventually(began.exists)
        now[0] = 60
        # This one takes a reading just before the kill.
        bench.run(f"touch {killed}")
        assert greedy.result().outcome.ok
    assert bench.run("kill -9 $$").error == "exit status 137"
