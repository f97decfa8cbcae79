"""The basic routes on the canary, under a user's own flags."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from mtpfarm.formats.report import Fault
from mtpfarm.systems.launch import Launch
from mtpfarm.verify.routes import basic
from mtpfarm.verify.routes.route import Judged, NotRunError, Outcome, Route, Subject
from mtpfarm.verify.under_test.http_client import Client
from mtpfarm.verify.users_flags import EVERY_DRAFT, UsersFlags

_ROOM_FOR_REPLIES = 80


def under(flags: UsersFlags, route: Route) -> Route:
    return replace(route, run=partial(_run, flags, route.name))


def _run(flags: UsersFlags, name: str, subject: Subject) -> Outcome:
    if cause := flags.ruling_out(name):
        raise NotRunError(cause)
    script = basic.SCRIPTS[name]

    def play(server: Client) -> list[Judged]:
        context = server.get("/props")["default_generation_settings"]["n_ctx"]
        for opening in (basic.OPEN, basic.SHORT_OPEN):
            if 2 * (len(opening) + _ROOM_FOR_REPLIES) <= context:  # two slots may share it
                return script.play(server, opening=opening)
        raise NotRunError(f"a context of {context} tokens rules it out")

    changed = replace(script, play=play, request=flags.request(name))
    found = changed(subject_with(flags, subject, *flags.after(name)))
    if Fault.NO_DRAFTS in dict(found.findings):
        # The server may have held back drafts for being as poor as a wrong carrier makes them.
        shown = changed(subject_with(flags, subject, *flags.after(name), *EVERY_DRAFT))
        return shown if Fault.CARRIER in dict(shown.findings) else found
    return found


def subject_with(flags: UsersFlags | None, subject: Subject, *last: str) -> Subject:
    if flags is None:
        return subject
    # The user's paths are relative to where they typed them.
    launch = Launch(arguments=(*flags.on_the_canary, *last), cwd=Path.cwd(), slowness=3)
    return replace(subject, launch=subject.launch.plus(launch))
