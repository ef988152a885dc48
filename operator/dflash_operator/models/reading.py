"""Reads a repo's configs, tokenizer and tensor headers: never its weights, and never its code."""

import contextlib
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import yaml

from dflash_operator.api.model import Json
from dflash_operator.models.checkpoint import content_of
from dflash_operator.models.damage import HEAD_BYTES, Damage, DamageError, refuse_impostor
from dflash_operator.models.documents import encoding_of, parse_config, parse_object
from dflash_operator.models.limits import KIB, MAX_CONFIG_BYTES, MAX_FILES, MAX_TABLE_BYTES, in_units
from dflash_operator.models.packed import PackedError, PackedSource
from dflash_operator.models.repo import CONFIG, INDEX, Repo, Tokenizer
from dflash_operator.models.safetensors import Tensor, read_header
from dflash_operator.models.source import Artifact, Source, read

_PARALLEL_READS = 8
_CARD_BYTES = 64 * KIB
_OTHER_WEIGHTS = re.compile(r"(pytorch_model[^/]*[.]bin|mask_embedding[.]pt)")
_NUMBERED_SHARD = re.compile(r"(.*)-([0-9]{1,6})-of-([0-9]{1,6})[.]safetensors")
_OTHER_TOKENIZERS = ("tokenizer.model", "vocab.json", "merges.txt", "tekken.json", "tiktoken.model")

T = TypeVar("T")


def read_repo(source: Source, *, with_tokenizer: bool) -> Repo:
    """Read what preflight needs. Pass `with_tokenizer` for a target only: a drafter uses the target's tokenizer."""
    if isinstance(source, PackedSource):
        raise PackedError(source)
    reader = _Reader(source)
    config = reader.document(CONFIG, parse_config, MAX_CONFIG_BYTES)
    index = reader.document(INDEX, _parse_index, MAX_TABLE_BYTES)
    paths = sorted(set(index.values())) if index else _loose_shards(source)
    with ThreadPoolExecutor(_PARALLEL_READS) as pool:
        shards = dict(zip(paths, pool.map(reader.header, paths), strict=True))
    for path in filter(_OTHER_WEIGHTS.fullmatch, reader.paths):
        if not (shards and path.endswith(".bin")):
            reader.glance(path)
    tokenizer, has_chat_template = _read_tokenizer(reader) if with_tokenizer else (None, False)
    return Repo(
        name=source.name,
        commit=source.commit,
        files=source.files,
        repo_id=source.repo_id,
        config=config,
        index=index,
        shards=shards,
        damage=dict(sorted(reader.damage.items())),
        tokenizer=tokenizer,
        has_chat_template=has_chat_template,
        base_models=_base_models(source),
        content=None if with_tokenizer else _content(source, set(shards)),
        digest=source.digest if isinstance(source, Artifact) else None,
    )


def _content(source: Source, shards: set[str]) -> str:
    """A poll cannot see into archives, so their commit stands for their content after the fetch too."""
    return source.commit if isinstance(source, Artifact) and source.has_archives else content_of(source, shards)


class _Reader:
    """Reads a repo's files. Returns None for a missing or damaged file, and records the damage."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.paths = {*source.files, *source.broken_links}
        self.damage: dict[str, DamageError] = {}

    def document(self, path: str, parse: Callable[[bytes], T], limit: int) -> T | None:
        with self._noting_damage(path):
            if file := self.source.files.get(path):
                if (file.size or 0) > limit or len(data := read(self.source, path, 0, limit + 1)) > limit:
                    raise DamageError(Damage.TOO_LARGE, f"is over the limit of {in_units(limit)}")
                document = parse(data)
                if (encoding := encoding_of(data)) != "utf-8":
                    how = "starts with a byte-order mark" if encoding == "utf-8-sig" else f"is in {encoding.upper()}"
                    self.damage[path] = DamageError(Damage.NOT_PLAIN_UTF8, f"{how}, which engines cannot read")
                return document
        return None

    def header(self, path: str) -> dict[str, Tensor] | None:
        with self._noting_damage(path):
            if file := self.source.files.get(path):
                return read_header(partial(read, self.source, path), file.size)
        return None

    def glance(self, path: str) -> None:
        with self._noting_damage(path):
            if path in self.source.files:
                refuse_impostor(read(self.source, path, 0, HEAD_BYTES))

    @contextlib.contextmanager
    def _noting_damage(self, path: str) -> Iterator[None]:
        if path in self.source.broken_links:
            self.damage[path] = DamageError(Damage.BROKEN_LINK, "is a link that leads nowhere, or out of its volume")
        try:
            yield
        except DamageError as error:
            self.damage[path] = error


def _loose_shards(source: Source) -> list[str]:
    """List the shards of a repo with no index: every top-level one, and those that their numbering implies."""
    paths = {p for p in (*source.files, *source.broken_links) if re.fullmatch(r"[^./][^/]*[.]safetensors", p)}
    if numbered := next(filter(None, map(_NUMBERED_SHARD.fullmatch, sorted(paths))), None):
        stem, first, count = numbered.groups()
        last = min(int(count), MAX_FILES) - (int(first) == 0)  # a few repos count from 0
        paths |= {f"{stem}-{number:0{len(first)}}-of-{count}.safetensors" for number in range(1, last + 1)}
    return sorted(paths)


def _parse_index(data: bytes) -> dict[str, str]:
    shards = parse_object(data).get("weight_map")
    if not isinstance(shards, dict) or not shards or not all(isinstance(path, str) for path in shards.values()):
        raise DamageError(Damage.MALFORMED, "has no weight_map from tensors to files")
    return {tensor: path.removeprefix("./") for tensor, path in shards.items()}


def _read_tokenizer(reader: _Reader) -> tuple[Tokenizer | None, bool]:
    settings = reader.document("tokenizer_config.json", parse_config, MAX_CONFIG_BYTES) or {}
    tokenizer = reader.document("tokenizer.json", _parse_tokenizer, MAX_TABLE_BYTES)
    if "tokenizer.json" not in reader.paths:
        for path in _OTHER_TOKENIZERS:
            reader.glance(path)
    has_template_file = any(path.startswith("chat_template.") for path in reader.paths)
    reader.glance("chat_template.jinja")
    if tokenizer:
        # The config may add tokens that tokenizer.json lacks.
        added = {**tokenizer.added, **_added_by_config(settings)}
        tokenizer = Tokenizer(max(tokenizer.size, max(added, default=0) + 1), added)
    return tokenizer, has_template_file or bool(settings.get("chat_template"))


def _parse_tokenizer(data: bytes) -> Tokenizer:
    document = parse_object(data)
    match document:
        case {"model": {"vocab": dict(vocabulary)}}:
            size = max((id_ + 1 for id_ in vocabulary.values() if type(id_) is int), default=0)
        case {"model": {"vocab": list(pieces)}}:
            size = len(pieces)
        case _:
            raise DamageError(Damage.MALFORMED, "is not a tokenizer: it has no model.vocab")
    added = {}
    for token in tokens if isinstance(tokens := document.get("added_tokens"), list) else ():
        match token:
            case {"id": int(id_), "content": str(content)}:
                added[id_] = content
    return Tokenizer(size, added)


def _added_by_config(settings: Json) -> dict[int, str]:
    tokens = settings.get("added_tokens_decoder")
    return {
        int(id_): str(token.get("content"))
        for id_, token in (tokens.items() if isinstance(tokens, dict) else ())
        if re.fullmatch("[0-9]{1,9}", id_) and isinstance(token, dict)
    }


def _base_models(source: Source) -> tuple[str, ...]:
    """Read `base_model` from the model card. No engine reads the card, so a malformed one is ignored."""
    if "README.md" not in source.files:
        return ()
    with contextlib.suppress(yaml.YAMLError, RecursionError):
        card = read(source, "README.md", 0, _CARD_BYTES)
        text = card.decode(encoding_of(card), errors="replace")
        if front_matter := re.match(r"\s*---[ \t]*\r?\n(.*?)\n---", text, re.DOTALL):
            match yaml.load(front_matter[1], yaml.BaseLoader):
                case {"base_model": str(name)} if name:
                    return (name,)
                case {"base_model": list(names)}:
                    return tuple(name for name in names if isinstance(name, str))
    return ()
