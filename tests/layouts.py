"""Corpora in the layouts of DementiaBank's documentation, with invented text."""

from pathlib import Path

from helpers import sentence


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def chat(*lines, group="", age="71;", sex="female", education="", corpus="Pitt"):
    """A line that starts with no CHAT sign is the participant's."""
    return "\n".join(
        [
            "@UTF8",
            "@Begin",
            "@Participants:\tPAR Participant, INV Investigator",
            f"@ID:\teng|{corpus}|PAR|{age}|{sex}|{group}||Participant|{education}||",
            f"@ID:\teng|{corpus}|INV|||||Investigator|||",
            *(line if line[:1] in "*@%\t" else f"*PAR:\t{line}" for line in lines),
            "@End\n",
        ]
    )


def speech(name):
    return sentence(name, 10, 18)


def adress_train(root, each=6):
    for folder, first in (("cc", 1), ("cd", 51)):
        names = [f"S{first + n:03d}" for n in range(each)]
        for name in names:
            write(f"{root}/transcription/{folder}/{name}.cha", chat("*INV:\tgo on .", speech(name), age="", sex=""))
            write(f"{root}/Full_wave_enhanced_audio/{folder}/{name}.wav", b"RIFF")
        rows = [
            f"{name} ; {60 + n} ;  {['male', 'female'][n % 2]} ; {20 + n if n else 'NA'}"
            for n, name in enumerate(names)
        ]
        write(f"{root}/{folder}_meta_data.txt", "\n".join(["ID   ; age; gender ; mmse", *rows]))
    return root


def adress_test(root):
    names = [f"S{160 + n}" for n in range(4)]
    for name in names:
        write(f"{root}/transcription/{name}.cha", chat(speech(name), age="", sex=""))
    labelled = [f"{name} ; {70 + n} ; {n % 2} ; {n // 2} ; {29 - n}" for n, name in enumerate(names)]
    write(f"{root}/meta_data_test.txt", "\n".join(["ID ; age ; gender ; Label ; mmse", *labelled]))
    write(f"{root}/meta_data.txt", "\n".join(["ID ; age ; gender", *(row.rsplit(";", 2)[0] for row in labelled)]))
    return root


def pitt(root):
    """001-2 has the text of ADReSS's S001."""
    people = [
        ("Control", "001-0", "Control", "58;", "29"),
        ("Control", "001-2", "Control", "60;06.", "30"),
        ("Control", "002-0", "Control", "", ""),
        ("Dementia", "003-0", "ProbableAD", "71;", "19"),
        ("Dementia", "004-1", "MCI", "66;", "26"),
    ]
    for folder, name, group, age, mmse in people:
        said = speech("S001" if name == "001-2" else name)
        write(f"{root}/{folder}/cookie/{name}.cha", chat(said, group=group, age=age, education=mmse))
        for task in ("fluency", "recall", "sentence"):
            write(f"{root}/{folder}/{task}/{name}.cha", chat("cat dog horse .", group=group))
    return root


def lu(root):
    for folder, name in (("Control", "F01"), ("Dementia", "F02"), ("Dementia", "F03")):
        write(f"{root}/{folder}/{name}.cha", chat(speech(name), corpus="Lu", education="12"))
        write(f"{root}/{folder}/._{name}.cha", b"\x00\x05\x16\x07")
    write(f"{root}/.DS_Store", b"\x00")
    return root


def delaware(root):
    for folder, name in (("Control", "01-1"), ("MCI", "02-1")):
        tasks = ("@G:\tCookie", speech(name), "@G:\tCat", "a cat in a tree .")
        write(f"{root}/{folder}/{name}.cha", chat(*tasks, corpus="Delaware"))
    return root
