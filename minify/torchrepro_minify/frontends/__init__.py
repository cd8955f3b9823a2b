"""The ways in which a script asks torch to compile, one module each."""

from torchrepro_minify.contract.report import FrontendName
from torchrepro_minify.frontends.compile import Compile
from torchrepro_minify.frontends.export.frontend import Export
from torchrepro_minify.frontends.frontend import Frontend

FRONTENDS: dict[FrontendName, Frontend] = {"compile": Compile(), "export": Export(), "aoti": Export()}
