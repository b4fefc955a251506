"""The console as a browser without scripts sees it."""

import html
import re
from http.cookies import SimpleCookie

from tests.support.mcp import http


class Console:
    """Holds one cookie and follows no redirect. A path is under /console; `~` stands for the workspace."""

    def __init__(self, url, workspace=None, send=http.request):
        self.url, self.workspace, self._send = f"{url}/console", workspace, send
        self.cookie = self.csrf = ""

    def request(self, method, path, headers=None, **options):
        if path.startswith("~"):
            path = f"/w/{self.workspace.name}{path[1:]}"
        reply = self._send(
            method, self.url + path, headers={"Cookie": self.cookie, **(headers or {})}, **options
        )
        # The pool is shared, and must not carry one test's sign-in into another.
        http.cookies.clear()
        for name, morsel in SimpleCookie(reply.headers.get("set-cookie", "")).items():
            self.cookie = f"{name}={morsel.value}"
        if found := re.search(r'name="csrf" value="(\w+)"', reply.text):
            self.csrf = found[1]
        return reply

    def get(self, path, **headers):
        return self.request("GET", path, headers)

    def post(self, path, /, **form):
        return self.request("POST", path, data={"csrf": self.csrf, **form})

    def text(self, path):
        """The words of a page that must load."""
        reply = self.get(path)
        assert reply.status_code == 200, words(reply)
        return words(reply)

    def try_key(self, key, query=""):
        self.get("/sign-in")
        return self.post(f"/sign-in{query}", key=key)

    def sign_in(self, key):
        reply = self.try_key(key)
        assert reply.status_code == 303, words(reply)
        self.get("/sign-in")
        return self


def words(reply):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", reply.text)).split())


def write_page(mcp, path, content):
    mcp.call(
        "dagu_change", mode="apply", workspace="default", type="upsert_wiki_page", path=path, content=content
    )
