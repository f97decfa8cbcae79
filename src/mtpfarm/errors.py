"""The kinds of failure, each with its exit code. A message says what to do next."""

INTERRUPTED = 130


class FarmError(Exception):
    exit_code: int


class CheckFailedError(FarmError):
    exit_code = 1


class UsageError(FarmError):
    """Bad arguments or configuration."""

    exit_code = 2


class SourceError(FarmError):
    """The pinned commit is out of reach, or what arrived has the wrong hash."""

    exit_code = 3


class PatchError(FarmError):
    exit_code = 4


class ToolchainError(FarmError):
    exit_code = 5


class EngineError(FarmError):
    """No Docker Engine answers, or it failed."""

    exit_code = 6


class StepError(FarmError):
    """A command of a build step failed."""

    exit_code = 7


class StorageError(FarmError):
    """A full disk, or a file that cannot be read or written."""

    exit_code = 8


class ArchiveError(FarmError):
    """An archive that is damaged, unsafe or too large to unpack."""

    exit_code = 9


class NoMtpError(FarmError):
    exit_code = 10


class ServerStartError(FarmError):
    exit_code = 11


class StoreError(FarmError):
    """A store is out of reach, refuses us, or does not give back what it was given."""

    exit_code = 12


class UntrustedError(FarmError):
    """A signature or a hash does not match."""

    exit_code = 13


class TagTakenError(FarmError):
    """The tag already stands for other bytes."""

    exit_code = 14
