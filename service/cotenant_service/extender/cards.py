"""Which pods share a card, and which cards a new pod may be given."""

from cotenant_service.extender.pods import Pod


def possible_cards(residents: list[Pod], cards: int, wanted: int) -> list[list[Pod]]:
    """The residents of each card that the node may give a pod that wants this many.

    NVIDIA's device plugin hands out a replica of a card with the fewest in use, and records its choice
    nowhere in the API. So that rule is replayed for the residents, except where HAMi has named their cards.
    """
    named: dict[str, list[Pod]] = {}
    for pod in residents:
        for card in pod.cards:
            named.setdefault(card, []).append(pod)
    seats = [*named.values(), *([] for _ in range(cards - len(named)))]
    for pod in residents:
        if not pod.cards:
            for emptiest in sorted(seats, key=len)[: pod.gpus]:
                emptiest.append(pod)
    seats.sort(key=len)
    most = len(seats[min(wanted, len(seats)) - 1])
    return [card for card in seats if len(card) <= most]
