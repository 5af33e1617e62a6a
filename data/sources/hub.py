"""The Hugging Face hub as a source of splits."""

import contextlib
import dataclasses
import hashlib
import json
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from ...errors import UserError
from ...storage import cache_dir, replacing
from ..files.options import ReadOptions
from ..files.tables import Table, read_table
from .base import TIMEOUT_SECONDS, Unavailable, joined, split_files, split_of

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Hub:
    """A dataset that is stored as data files named for their splits.

    Attributes:
        repo: OWNER/NAME.
        revision: A branch, tag or commit.
        folder: Which part to read, where there are several.
        files: Its data files, where they are known; `revision` is then a commit.
    """

    repo: str
    revision: str | None = None
    folder: str = ""
    files: tuple[str, ...] = ()

    @classmethod
    def parse(cls, name: str) -> "Hub":
        if not (parts := re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)(?:/([^@]*))?(?:@(.+))?", name)):
            raise UserError(f"Cannot read 'hf:{name}'. Write hf:OWNER/NAME[/FOLDER][@REVISION].")
        return cls(parts[1], parts[3], (parts[2] or "").strip("/"))

    def tables(self, options: ReadOptions) -> dict[str, Table]:
        commit, files = (self.revision, self.files) if self.files else self._listing()
        tables = {}
        for split, names in self._choose(files).items():
            table = joined([read_table(self.fetch(name, commit), options) for name in names])
            tables[split] = dataclasses.replace(
                table, source=f"hf:{self.repo} ({split})", path=None
            )
        return tables

    def _listing(self) -> tuple[str, Sequence[str]]:
        """The commit and its files. They are remembered, for runs without a network."""
        import huggingface_hub

        record = cache_dir("hub") / f"{hashlib.sha256(repr(self).encode()).hexdigest()}.json"
        try:
            with self._explaining_errors():
                info = huggingface_hub.HfApi().dataset_info(
                    self.repo, revision=self.revision, timeout=TIMEOUT_SECONDS
                )
        except Unavailable as error:
            if not record.exists():
                raise
            log.warning("%s Using the copy from an earlier run.", error)
        else:
            with replacing(record) as scratch:
                scratch.write_text(
                    json.dumps([info.sha, [f.rfilename for f in info.siblings or ()]])
                )
        commit, files = json.loads(record.read_text())
        return commit, files

    def _choose(self, names: Sequence[str]) -> dict[str, list[str]]:
        paths = [path for path in map(PurePosixPath, names) if split_of(path.name)]
        folders = sorted({str(path.parent) for path in paths if split_of(path.name) == "train"})
        folder = self.folder or (folders[0] if len(folders) == 1 else ".")
        if folders and folder not in folders:
            raise UserError(
                f"Choose a part of {self.repo} with hf:{self.repo}/FOLDER. Its folders are: "
                f"{', '.join(folders)}."
            )
        chosen = (str(path) for path in paths if str(path.parent) == folder)
        return split_files(chosen, f"hf:{self.repo}")

    def fetch(self, name: str, commit: str | None) -> Path:
        import huggingface_hub as hub

        cached = hub.try_to_load_from_cache(self.repo, name, revision=commit, repo_type="dataset")
        if isinstance(cached, str):
            return Path(cached)
        with self._explaining_errors():
            # The download retries for minutes, and HF_HUB_ETAG_TIMEOUT overrides its timeout.
            url = hub.hf_hub_url(self.repo, name, revision=commit, repo_type="dataset")
            hub.get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS)
            return Path(hub.hf_hub_download(self.repo, name, revision=commit, repo_type="dataset"))

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        from huggingface_hub import errors

        try:
            yield
        except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError) as error:
            revision = f" at revision {self.revision}" if self.revision else ""
            raise Unavailable(
                f"The hub does not offer the dataset {self.repo}{revision}. Check the name, and "
                "run `hf auth login` if it is private or gated."
            ) from error
        except Exception as error:  # The hub's HTTP library differs from version to version.
            reason = str(error).partition("\n")[0] or type(error).__name__
            raise Unavailable(f"Cannot download {self.repo} from the hub ({reason}).") from error
