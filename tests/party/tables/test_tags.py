from hashlib import blake2s

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from veilboost.party.tables.tags import digest_ids
from veilboost.services.tags import keyed_tags

KEY = bytes(range(32))


def test_a_tag_is_aes_of_the_digest():
    cipher = Cipher(algorithms.AES(KEY), modes.ECB()).encryptor()
    expected = [cipher.update(blake2s(text.encode(), digest_size=16).digest()) for text in "abcé"]
    assert keyed_tags(KEY, digest_ids("abcé")).tobytes() == b"".join(expected)


def test_another_key_gives_unrelated_tags():
    digests = digest_ids(map(str, range(1000)))
    assert not set(keyed_tags(KEY, digests).tolist()) & set(keyed_tags(bytes(32), digests).tolist())
