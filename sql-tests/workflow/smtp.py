"""An SMTP server on a free loopback port. Prints the port, then each message as a line of JSON."""

import asyncio
import email
import email.policy
import json

from aiosmtpd.smtp import SMTP, Envelope, Session


class Printer:
    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        attachments = {
            part.get_filename(): part.get_content().decode() for part in message.iter_attachments()
        }
        received = {
            "recipients": envelope.rcpt_tos,
            "headers": dict(message.items()),
            "body": message.get_body().get_content().strip(),
            "attachments": attachments,
        }
        print(json.dumps(received), flush=True)
        return "250 OK"


async def main() -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: SMTP(Printer(), hostname="localhost"), "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
