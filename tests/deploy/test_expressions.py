"""DynamoDB refuses an expression that names an attribute by a reserved word. Local mode's store does not."""

import ast
import re

from moto.dynamodb.parsing.reserved_keywords import ReservedKeywords

from deploy.sam import ROOT

SIGNS = re.compile(
    r"\b(SET|ADD|REMOVE|DELETE) [#a-z{]|attribute_(not_)?exists\(|\w\)? (=|<>|<=?|>=?) [:#]\w|\(\w+, :"
)
SYNTAX = {"SET", "ADD", "REMOVE", "DELETE", "AND", "OR", "NOT", "IN", "BETWEEN"}


def reserved_in(text):
    bare = set(re.findall(r"(?<![#:\w])[A-Za-z]\w*\b(?!\()", text)) - SYNTAX
    return {word for word in bare if word.upper() in ReservedKeywords.get_reserved_keywords()}


def expressions():
    for file in (ROOT / "shared").rglob("*.py"):
        tree = ast.parse(source := file.read_text())
        if not re.search(r"aws\.table|shiftdesk\.backend", source):
            continue
        prose = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(tree):
            parts = node.values if isinstance(node, ast.JoinedStr) else [node]
            texts = [part.value if isinstance(part, ast.Constant) else "x" for part in parts]
            if node not in prose and all(isinstance(text, str) for text in texts):
                yield from ((file.name, text) for text in ["".join(texts)] if SIGNS.search(text))


def test_no_expression_uses_a_reserved_word():
    assert reserved_in("SET #status = :status, name = :n REMOVE #a.count") == {"name", "count"}
    found = list(expressions())
    assert len(found) > 100
    assert [(file, text) for file, text in found if reserved_in(text)] == []
