"""Play a seed's sequence on two servers, and list where ours does worse."""

from dataclasses import replace

from mtpfarm.formats.report import Fault
from mtpfarm.verify.search import generator
from mtpfarm.verify.search.fresh import fresh_server
from mtpfarm.verify.search.player import play
from mtpfarm.verify.search.steps import AtOnce, Completion

REWIND = 1


def compare(ours, stock, seed):
    """The count of the results that were compared, and a line for each loss."""
    setup = generator.setup_of(seed)
    if setup.traits.has_window and not setup.random_weights:
        return 0, []  # its text is right even from a window with holes, so stock cannot be judged
    with fresh_server(ours, setup) as fresh:
        sequence = generator.sequence_of(seed, fresh.reply)
        sequence = replace(sequence, steps=tuple(without_races(sequence.steps)))
        played = [play(each, sequence, fresh, to_the_end=True) for each in (ours, stock)]
    compared, losses = 0, []
    for step in range(len(sequence.steps)):
        own, stocks = ([result for result in each if result.step == step] for each in played)
        faults = {flaw.fault for result in stocks for flaw in result.flaws}
        if faults & {Fault.TEXT, Fault.CRASH, Fault.OTHER}:
            break
        refused, stock_refused = (any(result.refused for result in each) for each in (own, stocks))
        if stock_refused and not refused:
            break  # from here on, the two hold different conversations
        compared += len(stocks)
        if not own or (refused and not stock_refused):
            return compared, [*losses, f"seed {seed}, step {step + 1}: refused"]
        losses += [
            f"seed {seed}, step {step + 1}: {one.reply.cached} cached, not {other.reply.cached}"
            for one, other in zip(own, stocks, strict=True)
            if one.reply and not other.flaws and one.reply.cached < other.reply.cached - REWIND
        ]
    return compared, losses


def without_races(steps):
    for step in steps:
        if isinstance(step, AtOnce) and not step.is_one_request:
            yield from without_races(step.completions)
        elif isinstance(step, Completion) and step.hang_up_after:
            yield replace(step, length=step.hang_up_after, hang_up_after=None)
        else:
            yield step
