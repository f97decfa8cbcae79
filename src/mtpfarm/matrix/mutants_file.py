"""The keys of a mutants file."""

from pydantic import Field

from mtpfarm.matrix.fields import Entry, Name, TreePath


class Edit(Entry):
    file: TreePath
    find: str = Field(min_length=1)
    """Must stand exactly once in the patched file."""
    replace: str


class Mutant(Entry):
    patch: Name
    """The patch that it undoes a part of: its file name, without number and suffix."""
    series: tuple[Name, ...] = ()
    """The series that it is for. Default: all."""
    minimal: bool = True
    """False if only a program other than the server shows it."""
    edits: tuple[Edit, ...] = Field(min_length=1)


class Mutants(Entry):
    schema_number: int = Field(alias="schema", ge=1, le=1)
    mutants: dict[Name, Mutant]
