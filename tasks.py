from mtpfarm.cli.program import collection

namespace = collection()
