"""Running an agent at another commit, in a temporary folder. Nothing is written to the user's checkout or its .git."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from .checkout import LENGTH

GIT_SECONDS = 300
_HASH = re.compile(r"[0-9a-fA-F]{4,64}")


class GitError(Exception):
    """Git could not do what was asked. The message says why."""


@dataclass(frozen=True)
class Worktree:
    """A temporary copy of a checkout, at one commit."""

    original: Path
    copy: Path

    def move(self, path: Path) -> Path:
        """Return where a path is in the copy. One that the commit lacks, such as a virtual environment, stays."""
        plain = Path(os.path.normpath(path))
        for spelling in (plain, plain.parent.resolve() / plain.name):
            if spelling.is_relative_to(self.original):
                moved = self.copy / spelling.relative_to(self.original)
                return moved if os.path.lexists(moved) or not self._is_untracked(spelling) else path
        return path

    def move_word(self, word: str, folder: Path) -> str:
        """Return a word of a command that starts in `folder`. If it names a file, it names the copy's instead."""
        if not word or not os.path.lexists(folder / word):
            return word
        moved = self.move(folder / word)
        is_found_as_it_is = os.path.normpath(self.move(folder) / word) == str(moved)
        return word if is_found_as_it_is else str(moved)

    def move_environment(self, environment: Mapping[str, str], import_folders: Sequence[Path]) -> dict[str, str]:
        """Return an environment in which Python imports the copy's code, even if the checkout is installed."""
        given = [Path(entry) for entry in environment.get("PYTHONPATH", "").split(os.pathsep) if entry]
        known = [*import_folders, *(Path(entry) for entry in sys.path if entry)]
        installed = [moved for folder in known if (moved := self.move(folder)) != folder]
        paths = dict.fromkeys(map(str, [*map(self.move, given), *installed]))
        return {**environment, "PYTHONPATH": os.pathsep.join(paths)} if paths else dict(environment)

    def _is_untracked(self, path: Path) -> bool:
        """Say whether git does not track a path of the checkout."""
        return not _run_git(self.original, "--literal-pathspecs", "ls-files", "--", str(path))


class Repository:
    """The git checkout that holds a folder."""

    def __init__(self, folder: Path) -> None:
        self.root = Path(_run_git(folder, "rev-parse", "--show-toplevel")).resolve()

    def list_commits(self, good: str, bad: str) -> list[str]:
        """Return the commits from `good` to `bad`, both included, oldest first. A merge counts as one commit."""
        first, last = self._resolve(good), self._resolve(bad)
        if _run_git(self.root, "rev-list", "--max-count=1", f"{last}..{first}", "--"):
            raise GitError(f"{bad} does not descend from {good}, as after a rollback or a rebase")
        between = _run_git(self.root, "rev-list", "--first-parent", "--reverse", f"{first}..{last}", "--").split()
        return [commit[:LENGTH] for commit in (first, *between)]

    def describe(self, commit: str) -> str:
        """Return the first line of a commit's message."""
        return _run_git(
            self.root, "log", "--max-count=1", "--format=%s", "--no-show-signature", self._resolve(commit), "--"
        )

    @contextmanager
    def check_out(self, commit: str) -> Iterator[Worktree]:
        """Yield a worktree of a commit, and remove it afterwards.

        It is a new repository that borrows the objects. `git worktree` would write to .git, and run the user's hooks.
        """
        objects = (self.root / _run_git(self.root, "rev-parse", "--git-path", "objects")).resolve()
        hash_kind = _run_git(self.root, "rev-parse", "--show-object-format")
        with TemporaryDirectory(prefix="coalmine-", ignore_cleanup_errors=True) as parent:
            copy = Path(parent).resolve() / self.root.name
            _run_git(Path(parent), "init", "--quiet", "--template=", f"--object-format={hash_kind}", str(copy))
            (copy / ".git/objects/info").mkdir(parents=True, exist_ok=True)
            (copy / ".git/objects/info/alternates").write_bytes(os.fsencode(objects) + b"\n")
            _run_git(copy, "checkout", "--quiet", "--detach", self._resolve(commit))
            yield Worktree(self.root, copy)

    def _resolve(self, commit: str) -> str:
        """Return a commit's full hash. Runs may name anything as their commit, so only a hash is given to git."""
        if not _HASH.fullmatch(commit):
            raise GitError(f"{commit!r} is not the hash of a commit")
        try:
            return _run_git(self.root, "rev-parse", "--verify", "--quiet", f"{commit}^{{commit}}")
        except GitError:
            raise GitError(f"the checkout at {self.root} has no commit {commit}; it may be a shallow clone") from None


def _run_git(folder: Path, *arguments: str) -> str:
    # A checkout that is mounted into a container has another owner. Variables such as GIT_DIR would point git at it.
    settings = ("safe.directory=*", f"core.hooksPath={os.devnull}", "core.fsmonitor=false")
    command = ["git", *(word for setting in settings for word in ("-c", setting)), *arguments]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=GIT_SECONDS
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise GitError(f"git could not be run: {error}") from None
    if done.returncode:
        raise GitError(f"git failed in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace").strip()
