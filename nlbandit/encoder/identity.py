"""Which encoders a config means. Once they are downloaded, nothing here imports torch."""

from collections.abc import Iterable

from nlbandit import service
from nlbandit.config import Config
from nlbandit.encoder.model_files import content, is_downloaded
from nlbandit.support.files import sha256


def digest(config: Config) -> str:
    """Changes with any file of the encoder, or of an extra encoder, that embeddings depend on."""
    configs = [config]
    if config.extra_encoders:
        configs = list(service.find("extra_encoders' configs")(config).values())
    for each in configs:
        if not is_downloaded(each):
            from nlbandit.encoder.pretrained import load_pretrained

            load_pretrained(each)  # this downloads what is missing, or says why it cannot
    return digest_of(map(content, configs))


def digest_of(contents: Iterable[str]) -> str:
    """The same for an encoder that is loaded, from its `contents`."""
    return sha256("".join(contents))[:16]
