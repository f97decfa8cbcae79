from mtpfarm.verify.canary import models
from mtpfarm.verify.routes import basic
from mtpfarm.verify.routes.route import CANARY_ARGUMENTS
from mtpfarm.verify.server import serving


def reply_after_restoring(writer, reader, folder):
    """One build saves a conversation. The other restores it over another one, and goes on."""
    arguments = [*models.Aviary(folder).arguments(models.hybrid), *CANARY_ARGUMENTS]
    with serving(writer.unpack(folder / "writer") / "llama-server", arguments) as server:
        conversation = basic.converse(server)
        server.slot("save")
        saved = server.slot_file.read_bytes()
    with serving(reader.unpack(folder / "reader") / "llama-server", arguments) as server:
        server.complete(basic.OTHER)
        server.slot_file.write_bytes(saved)
        server.slot("restore")
        [reply] = basic.extend(server, conversation)
    return reply
