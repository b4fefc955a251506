"""Secrets in Parameter Store, as SecureString parameters named `/<stack>/<folder>/<name>`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from shiftdesk.aws.clients import Clients
from shiftdesk.aws.failures import Refused

_BATCH = 10
_DESCRIBED = 50


def escaped(value: str) -> str:
    """Return the value as it is stored. SSM refuses one that holds `{{…}}`."""
    return value.replace("%", "%25").replace("{", "%7B")


class Parameters:
    def __init__(self, clients: Clients, stack: str) -> None:
        self._clients = clients
        self._stack = stack

    def put(self, folder: str, name: str, value: str, *, overwrite: bool = True) -> bool:
        """Store the value. Return False if it was not to overwrite one, and there is one."""
        request = {"Name": self._root(folder) + name, "Value": escaped(value), "Overwrite": overwrite}
        try:
            self._call("put_parameter", Type="SecureString", **request)
        except Refused:
            return False
        return True

    def get(self, folder: str, *names: str) -> dict[str, str]:
        """Return the values by name, ten to a round trip. A name that has none is left out."""
        return {
            found["Name"].removeprefix(self._root(folder)): unquote(found["Value"])
            for batch in self._batches(folder, names)
            for found in self._call("get_parameters", Names=batch, WithDecryption=True)["Parameters"]
        }

    def names(self, folder: str) -> list[str]:
        """Return the folder's names, sorted. No value is decrypted."""
        request = {"Path": self._root(folder).rstrip("/"), "Recursive": True, "MaxResults": _BATCH}
        return self._listed(folder, "get_parameters_by_path", request, lambda: None)

    def described(self, folder: str, between_pages: Callable[[], None]) -> list[str]:
        """Do as `names` does, with an action that cannot return a value.

        It may page through all of the account's parameters, and AWS throttles it early. Use it rarely.
        """
        path = {"Key": "Path", "Option": "Recursive", "Values": [self._root(folder).rstrip("/")]}
        request = {"ParameterFilters": [path], "MaxResults": _DESCRIBED}
        return self._listed(folder, "describe_parameters", request, between_pages)

    def delete(self, folder: str, *names: str) -> int:
        """Return how many of them there were."""
        replies = (self._call("delete_parameters", Names=batch) for batch in self._batches(folder, names))
        return sum(len(reply.get("DeletedParameters", ())) for reply in replies)

    def _listed(
        self, folder: str, operation: str, request: dict[str, Any], between_pages: Callable[[], None]
    ) -> list[str]:
        found = list[str]()
        while True:
            reply = self._call(operation, **request)
            found += (parameter["Name"].removeprefix(self._root(folder)) for parameter in reply["Parameters"])
            if not reply.get("NextToken"):
                return sorted(found)
            request["NextToken"] = reply["NextToken"]
            between_pages()

    def _root(self, folder: str) -> str:
        return f"/{self._stack}/{folder}/"

    def _batches(self, folder: str, names: Iterable[str]) -> Iterator[list[str]]:
        paths = sorted({self._root(folder) + name for name in names})
        return (paths[at : at + _BATCH] for at in range(0, len(paths), _BATCH))

    def _call(self, operation: str, **request: Any) -> Any:
        return self._clients.call("ssm", operation, ("ParameterAlreadyExists",), **request)
