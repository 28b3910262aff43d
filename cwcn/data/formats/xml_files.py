"""Opening an XML file, whichever tool wrote it."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from ...core.errors import UserError
from ...core.io.files import read_bytes

MAX_XML_BYTES = 64 << 20
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")


def read_xml(path: Path) -> Element:
    """With its tags in lower case and without namespaces."""
    data = read_bytes(path, MAX_XML_BYTES)
    declared = _DECLARED_ENCODING.match(data)  # the parser itself knows none of the East Asian ones
    try:
        root = ElementTree.fromstring(data.decode(declared[1].decode()) if declared else data)
    except DefusedXmlException as error:
        raise UserError(f"{path}: declares XML entities, which are not allowed; export it again") from error
    except (ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path}: not valid XML ({error}); save it as UTF-8, or export it again") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root
