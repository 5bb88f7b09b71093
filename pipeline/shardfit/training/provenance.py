"""Which of the user's commits a run was made at."""

import subprocess

from shardfit.run_folder import GitState

_SECONDS = 5
_COMMIT = "# branch.oid "


def git_state() -> GitState | None:
    """That of the working directory, if git is installed and has a commit there."""
    # Untracked files don't count, or the run's own folder would.
    status = "status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=no"
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *status],
            capture_output=True,
            check=True,
            timeout=_SECONDS,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    lines = done.stdout.decode(errors="replace").splitlines()
    commit = next((line.removeprefix(_COMMIT) for line in lines if line.startswith(_COMMIT)), "")
    dirty = any(not line.startswith("#") for line in lines)
    return GitState(commit, dirty) if commit.isalnum() else None
