from mtpfarm.verify.canary import models
from mtpfarm.verify.canary.vocabulary import OPENER, alphabet, closed
from mtpfarm.verify.routes import basic
from mtpfarm.verify.routes.route import CANARY_ARGUMENTS, ask
from mtpfarm.verify.server import serving


def reply_after_restoring(writer, reader, folder, start=basic.OPEN):
    """One build saves a conversation. The other restores it over another one, and goes on."""
    arguments = [*models.Aviary(folder).arguments(models.hybrid), *CANARY_ARGUMENTS]
    with serving(writer.unpack(folder / "writer") / "llama-server", arguments) as server:
        conversation = start + server.complete(start).text
        server.slot("save")
        saved = server.slot_file.read_bytes()
    with serving(reader.unpack(folder / "reader") / "llama-server", arguments) as server:
        server.complete(basic.OTHER)
        server.slot_file.write_bytes(saved)
        server.slot("restore")
        longer = closed(conversation) if OPENER in start else alphabet(len(conversation) + 9)
        [reply] = ask(server, longer, shared=conversation)
    return reply
