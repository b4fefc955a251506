JOB = "steps:\n  - name: s\n    run: echo hi\n"
NIGHTLY = 'schedule: "0 3 * * *"\n' + JOB


def job(command):
    return JOB.replace("echo hi", command)


def write(root, files):
    for path, content in files.items():
        data = content.encode() if isinstance(content, str) else content
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(data)
        (root / path).chmod(0o755 if data.startswith(b"#!") else 0o644)


def tree(root):
    return {
        path.relative_to(root).as_posix(): (path.read_bytes(), path.stat().st_mode & 0o777)
        for path in root.rglob("*")
        if path.is_file()
    }


def results(report):
    return {path: line.result for path, line in report.items()}


def said(line):
    return " ".join(line.notes)
