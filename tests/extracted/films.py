"""A small graph as a language model might extract it, with known faults."""

import random
from itertools import product

SYLLABLES = "bar dul fen gor hil jas kor lum mir nep osk pel ruv sil tam vor wex zan"
TEMPLATES = {
    "director": "{head} is a film directed by {tail}.",
    "cast_member": "The cast of {head} includes {tail}.",
    "filming_location": "{head} was shot in {tail}.",
    "genre": "{head} is a {tail} film.",
}
GENRES = ("western", "comedy", "thriller", "musical")


def create_extraction(film_count=90):
    """Return rows of head, relation, tail and sentence, and the triples whose tail is invented."""
    rng = random.Random(0)
    words = ["".join(parts).title() for parts in product(SYLLABLES.split(), repeat=2)]
    rng.shuffle(words)
    cities = words[:12]
    people = [f"{a} {b}" for a, b in zip(words[12:72], words[72:], strict=False)]
    values = {"filming_location": cities, "genre": GENRES}
    rows, invented = [], set()
    for index, film in enumerate(f"{word} Returns" for word in words[140:][:film_count]):
        for relation, template in TEMPLATES.items():
            tail, other = rng.sample(values.get(relation, people), 2)
            sentence = template.format(head=film, tail=tail)
            rows.append((film, relation, tail, sentence))
            if relation == "cast_member" and index % 3 == 0:
                rows.append((film, relation, other, sentence))
                invented.add((film, relation, other))
            elif relation == "director" and index % 4 == 0:
                rows.append((film, "filming_location", "city", sentence))
            elif relation == "director" and index % 9 == 1:
                rows.append(("The film", relation, tail, f"The film was directed by {tail}."))
    return rows, invented
