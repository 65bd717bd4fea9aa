"""The protocol's methods."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

from lsprotocol import types
from pygls.capabilities import get_capability
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol, lsp_method

from . import navigation, ops
from .documents import Document
from .parts import Part
from .positions import Lines, normalise

_NESTS = "text_document.document_symbol.hierarchical_document_symbol_support"


class _Protocol(LanguageServerProtocol):
    @lsp_method(types.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(self, params: types.DidChangeTextDocumentParams) -> Iterator[Any]:
        """Without editing pygls's copy of the document, which nothing reads."""
        yield self.fm.features[types.TEXT_DOCUMENT_DID_CHANGE], (params,), None


class Server(LanguageServer):
    """The handlers for documents are all coroutines, so they start in the order of their messages."""

    def __init__(self, allow_unregistered: bool, plugin_failures: Sequence[str]) -> None:
        super().__init__("ir-lsp", version("graft-ir"), protocol_cls=_Protocol)
        self.was_shut_down = False
        self._allow_unregistered, self._plugin_failures = allow_unregistered, plugin_failures
        self._documents: dict[str, Document] = {}
        handlers: dict[str, Callable[..., Any]] = {
            types.INITIALIZED: self._initialized,
            types.SHUTDOWN: self._shut_down,
            types.TEXT_DOCUMENT_DID_OPEN: self._open,
            types.TEXT_DOCUMENT_DID_CHANGE: self._change,
            types.TEXT_DOCUMENT_DID_SAVE: self._save,
            types.TEXT_DOCUMENT_DID_CLOSE: self._close,
            types.TEXT_DOCUMENT_HOVER: self._hover,
            types.TEXT_DOCUMENT_DEFINITION: self._definition,
            types.TEXT_DOCUMENT_REFERENCES: self._references,
            types.TEXT_DOCUMENT_DOCUMENT_SYMBOL: self._symbols,
            types.TEXT_DOCUMENT_COMPLETION: self._complete,
        }
        options = {types.TEXT_DOCUMENT_COMPLETION: types.CompletionOptions(trigger_characters=[".", '"'])}
        for method, handler in handlers.items():
            # pygls sets attributes on a handler, which a bound method doesn't take.
            self.feature(method, options.get(method))(partial(handler))

    def _initialized(self, params: types.InitializedParams) -> None:
        for failure in self._plugin_failures:
            self.window_show_message(types.ShowMessageParams(types.MessageType.Error, failure))

    def _shut_down(self, params: None) -> None:
        self.was_shut_down = True

    # Documents.

    async def _open(self, params: types.DidOpenTextDocumentParams) -> None:
        opened = params.text_document
        document = Document(opened.uri, self._allow_unregistered, self.text_document_publish_diagnostics)
        lines = Lines(normalise(opened.text), self.workspace.position_codec)
        await self._documents.setdefault(opened.uri, document).update(lines, opened.version)

    async def _change(self, params: types.DidChangeTextDocumentParams) -> None:
        if document := self._documents.get(params.text_document.uri):
            lines = document.newest.lines
            for change in params.content_changes:
                lines = lines.edited(change)
            await document.update(lines, params.text_document.version)

    async def _save(self, params: types.DidSaveTextDocumentParams) -> None:
        """Its weights may have come or gone."""
        if document := self._documents.get(params.text_document.uri):
            await document.update(document.newest.lines, document.newest.number)

    async def _close(self, params: types.DidCloseTextDocumentParams) -> None:
        if document := self._documents.pop(params.text_document.uri, None):
            document.newest.is_outdated = True
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(document.uri, []))

    # Questions. Those about a document that is not open have no answer.

    async def _hover(self, params: types.HoverParams) -> types.Hover | None:
        document = self._documents.get(params.text_document.uri)
        if document is None or (word := navigation.word_at(lines := document.newest.lines, params.position)) is None:
            return None
        text = ops.documentation(lines, word)
        if text is None and word.kind != "WORD" and (found := await document.look_up(params.position)):
            text = found[0].description()
        return types.Hover(ops.markdown(text), lines.range(word.start, word.end)) if text else None

    async def _definition(self, params: types.DefinitionParams) -> list[types.Location] | None:
        document = self._documents.get(params.text_document.uri)
        found = await document.look_up(params.position) if document else None
        return [types.Location(params.text_document.uri, found[1])] if found else None

    async def _references(self, params: types.ReferenceParams) -> list[types.Location]:
        mention = navigation.mention_at(await self._parts(params.text_document.uri), params.position)
        ranges = mention.references(params.context.include_declaration) if mention else []
        return [types.Location(params.text_document.uri, each) for each in ranges]

    async def _symbols(
        self, params: types.DocumentSymbolParams
    ) -> Sequence[types.DocumentSymbol | types.SymbolInformation]:
        uri = params.text_document.uri
        symbols = [symbol for part in await self._parts(uri) for symbol in navigation.outline(part, part.names.root)]
        return symbols if get_capability(self.client_capabilities, _NESTS) else list(navigation.flattened(symbols, uri))

    async def _complete(self, params: types.CompletionParams) -> types.CompletionList | None:
        document = self._documents.get(params.text_document.uri)
        return ops.completions(document.newest.lines, params.position) if document else None

    async def _parts(self, uri: str) -> list[Part]:
        return await self._documents[uri].newest.wait_for_parts() if uri in self._documents else []
