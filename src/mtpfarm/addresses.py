"""Addresses as they may be shown or published."""

import re

_WEB_LOGIN = re.compile(r"(?i)(https?://)[^/\s]*@")  # a token may stand in place of the name
_PASSWORD = re.compile(r"(://[^/\s:@]*):[^/\s]*@")


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(r"\1@", _WEB_LOGIN.sub(r"\1", text))
