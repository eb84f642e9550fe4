from sandboxd._frames import BINARY, TEXT, Messages


def test_messages_are_put_together_from_any_pieces():
    wire = b"\x02\x01a" + b"\x89\x00" + b"\x80\x7e\x00\x01b" + b"\x81\x7f" + (1).to_bytes(8) + b"c"
    messages, found = Messages(), []
    for byte in wire:
        messages.add(bytes([byte]))
        found += iter(messages.take, None)
    assert found == [(9, b""), (BINARY, b"ab"), (TEXT, b"c")]
