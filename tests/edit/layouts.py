"""Prints a message in a random layout of all that text format allows, with numbered comments."""

import io
from itertools import count

from google.protobuf import text_format

from tflsp.syntax.schema import is_repeated


def scrambled(message, random):
    text = _Scrambler(random).fields(message, 0) + random.choice(["", "\n", " # the end"])
    return text.replace("\n", "\r\n") if random.random() < 0.3 else text


class _Scrambler:
    def __init__(self, random):
        self.random = random
        self.numbers = count()
        self.habits = {
            habit: random.choice([0, 0, 0.3, 1])
            for habit in ("inline", "list", "angle", "colon", "separator", "quote", "tight")
        }
        self.habits["comment"] = random.choice([0, 0.1, 0.3])
        self.habits["shuffle"] = random.choice([0, 0.5])

    def does(self, habit):
        return self.random.random() < self.habits[habit]

    def gap(self, depth):
        line = "\n" + "  " * depth
        if self.does("comment"):
            before = self.random.choice([" ", line, "\n" + line])
            return f'{before}# note {next(self.numbers)} }} "{line}'
        return " " if self.does("inline") else line

    def fields(self, message, depth):
        groups = [self.spellings(field, value, depth) for field, value in message.ListFields()]
        order = [group for group in groups for _ in group]
        if self.does("shuffle"):
            self.random.shuffle(order)
        text = ""
        for group in order:
            is_tight = text[-1:] in "}>\"',;" and self.does("tight")
            text += ("" if is_tight else self.gap(depth)) + group.pop(0)
            if self.does("separator"):
                text += self.random.choice([",", ";", " ,", self.gap(depth) + ";"])
        return text

    def spellings(self, field, value, depth):
        if field.message_type and field.message_type.GetOptions().map_entry:
            values = [value.GetEntryClass()(key=key, value=value[key]) for key in sorted(value)]
        else:
            values = list(value) if is_repeated(field) else [value]
        colon = ":" if not field.message_type or self.does("colon") else ""
        spellings = []
        while values:
            if is_repeated(field) and self.does("list"):
                size = self.random.randint(1, len(values))
                listed = [
                    self.gap(depth + 1) + self.value(field, v, depth + 1) for v in values[:size]
                ]
                spellings.append(f"{field.name}: [{','.join(listed)}{self.gap(depth)}]")
            else:
                size = 1
                spellings.append(f"{field.name}{colon} {self.value(field, values[0], depth)}")
            del values[:size]
        return spellings

    def value(self, field, value, depth):
        if field.message_type:
            opener, closer = "<>" if self.does("angle") else "{}"
            return opener + self.fields(value, depth + 1) + self.gap(depth) + closer
        out = io.StringIO()
        text_format.PrintFieldValue(field, value, out)
        literal = out.getvalue()
        return f"'{literal[1:-1]}'" if literal[0] == '"' and self.does("quote") else literal
