"""An editor's end of the language server protocol, with `ir-lsp` as a real process."""

import itertools
import json
import os
import queue
import re
import subprocess
import sys
import threading
from pathlib import Path

SERVER = str(Path(sys.executable).with_name("ir-lsp"))
_PATIENCE_SECONDS = 120


def span(text, context, word=None):
    """The range of `word` in the one place where `context` stands, as (line, column, end column) in UTF-16 units."""
    assert text.count(context) == 1, context
    word = context if word is None else word
    *above, before = re.split("\r\n|\r|\n", text[: text.index(context) + context.index(word)])
    column = len(before.encode("utf-16-le")) // 2
    return len(above), column, column + len(word.encode("utf-16-le")) // 2


def span_of(located):
    start, end = located["range"]["start"], located["range"]["end"]
    assert start["line"] == end["line"]
    return start["line"], start["character"], end["character"]


class Client:
    def __init__(self, *arguments, capabilities=None, **environment):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([SERVER, *arguments], env=os.environ | environment, **pipes)
        self.notifications = []
        self._incoming, self._numbers = queue.Queue(), itertools.count(1)
        threading.Thread(target=self._listen, daemon=True).start()
        self.capabilities = self.request("initialize", processId=None, capabilities=capabilities or {})["capabilities"]
        self.notify("initialized")

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        with self.process:
            self.process.kill()

    def _listen(self):
        """Anything but a well-formed message ends the conversation."""
        stream = self.process.stdout
        while length := re.fullmatch(rb"Content-Length: (\d+)\r\n", stream.readline()):
            while stream.readline().strip():
                pass
            self._incoming.put(json.loads(stream.read(int(length[1]))))
        self._incoming.put(None)

    def _send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def _receive(self):
        message = self._incoming.get(timeout=_PATIENCE_SECONDS)
        assert message is not None, "the server has ended, or has broken the protocol"
        if "method" in message:
            self.notifications.append(message)
        return message

    def notify(self, method, **params):
        self._send(method=method, **({} if method == "exit" else {"params": params}))

    def request(self, method, **params):
        number = next(self._numbers)
        self._send(id=number, method=method, **({"params": params} if params else {}))
        while (message := self._receive()).get("id") != number:
            pass
        assert "error" not in message, message["error"]
        return message["result"]

    def notification(self, method, **wanted):
        """Waits for the first such one that has not been asked for before."""
        while True:
            for message in self.notifications:
                if message["method"] == method and all(message["params"].get(key) == wanted[key] for key in wanted):
                    self.notifications.remove(message)
                    return message["params"]
            self._receive()

    def open(self, text, uri=None):
        return Document(self, uri or f"untitled:{next(self._numbers)}", text)


class Document:
    """A place in it is given as some text that occurs once, and the word in that text."""

    def __init__(self, client, uri, text):
        self.client, self.uri, self.text, self.version = client, uri, text, 1
        client.notify(
            "textDocument/didOpen", textDocument={"uri": uri, "languageId": "mlir", "version": 1, "text": text}
        )

    def span(self, context, word=None):
        return span(self.text, context, word)

    def change(self, *changes):
        self.version += 1
        identity = {"uri": self.uri, "version": self.version}
        self.client.notify("textDocument/didChange", textDocument=identity, contentChanges=changes)

    def replace(self, context, word, new):
        line, start, end = self.span(context, word)
        ends = {"start": {"line": line, "character": start}, "end": {"line": line, "character": end}}
        self.text = self.text.replace(context, context.replace(word, new, 1))
        self.change({"range": ends, "text": new})

    def diagnostics(self):
        return self.client.notification("textDocument/publishDiagnostics", uri=self.uri, version=self.version)[
            "diagnostics"
        ]

    def ask(self, method, line, column, **more):
        position = {"line": line, "character": column}
        return self.client.request(f"textDocument/{method}", textDocument={"uri": self.uri}, position=position, **more)

    def hover(self, context, word=None):
        found = self.ask("hover", *self.span(context, word)[:2])
        return found and found["contents"]["value"].removeprefix("```mlir\n").removesuffix("\n```")

    def definition(self, context, word=None):
        found = self.ask("definition", *self.span(context, word)[:2])
        return found and span_of(*found)

    def references(self, context, word=None, with_definition=False):
        found = self.ask("references", *self.span(context, word)[:2], context={"includeDeclaration": with_definition})
        return list(map(span_of, found))

    def completions(self, context):
        """At the end of `context`, by label."""
        line, _, end = self.span(context)
        return {item["label"]: item for item in self.ask("completion", line, end)["items"]}
