"""The checksums of the files that a corpus is made of. The plan takes them, so this imports nothing heavy."""

from pathlib import Path

from da4icl.corpus.audio.segment_files import SEGMENTS
from da4icl.corpus.formats.media import MEDIA
from da4icl.corpus.formats.registry import TRANSCRIPTS
from da4icl.corpus.listing import file_checksum, files_under
from da4icl.corpus.tables.registry import TABLES
from da4icl.settings import CorpusSettings

READ = {*TRANSCRIPTS, *TABLES}  # the suffixes that are read in a corpus without `audio`


def input_checksums(corpus: CorpusSettings) -> dict[str, str]:
    """The checksum of each of a corpus's files, by its path. Files of kinds that are not read count by name alone."""
    root = Path(corpus.path).expanduser()
    tables = [Path(name).expanduser() for name in (corpus.label_file, corpus.speaker_file) if name]
    files = [*files_under(root), *tables]
    if corpus.audio and corpus.audio.segments:
        files += files_under(Path(corpus.audio.segments).expanduser())
    suffixes = {*READ, *MEDIA, *SEGMENTS} if corpus.audio else READ
    checksums = {}
    for file in dict.fromkeys(files):
        is_read = file.suffix.lower() in suffixes or file in (root, *tables)
        checksums[str(file)] = file_checksum(file) if is_read else "not read"
    return checksums
