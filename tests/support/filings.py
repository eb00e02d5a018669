"""An invented company's filings, laid out as EDGAR serves them."""

RELEASE = """<html><head><title>Document</title><script>alert("sales rose 99%")</script></head><body>
<div><font>Exhibit 99.1</font></div><div><b>Acme Pumps Reports Fourth Quarter Results</b></div>
<div>Acme Pumps, Inc. (NYSE&#58; AAA) will hold a conference call on its revenue of $120.5 million.</div>
<table><tr><td><p>&#8226;</p></td><td><p><font>Revenue was $120.5&#160;million, up 14%
from a year ago.</font></p></td></tr>
<tr><td>&#8226;</td><td>Net income was $9.1 million, or $0.31 per diluted share.</td></tr></table>
<table><tr><td>Revenue</td><td>$</td><td>120,512</td><td>$</td><td>88,123</td></tr></table>
<p><b>Outlook</b></p><p>For the first quarter of 2024:</p><ul><li>Revenue between $125 million and $130 million</li>
</ul><p><b>Forward-Looking Statements</b></p><p>This release has forward-looking statements. They include that we
expect revenue growth of 50% and margins of 40%.</p></body></html>"""

EIGHT_K = f"""<SEC-DOCUMENT>0000000001-24-000007.txt : 20240301
<SEC-HEADER>0000000001-24-000007.hdr.sgml : 20240301
<ACCEPTANCE-DATETIME>20240301160500
ACCESSION NUMBER:\t\t0000000001-24-000007
CONFORMED SUBMISSION TYPE:\t8-K
ITEM INFORMATION:\t\tResults of Operations and Financial Condition
FILED AS OF DATE:\t\t20240301
\t\tCENTRAL INDEX KEY:\t\t\t0000000001
</SEC-HEADER>
<DOCUMENT>\n<TYPE>8-K\n<SEQUENCE>1\n<FILENAME>aaa-8k.htm\n<TEXT>
<html><body><p>SECURITIES AND EXCHANGE COMMISSION</p><p>FORM 8-K</p>
<p>Item&#160;2.02 Results of Operations and Financial Condition.</p><p>A release is furnished herewith.</p>
<table><tr><td><p>Item 5.02</p></td><td><p>Departure of Directors or Certain Officers</p></td></tr></table>
<p>On March 1, 2024, Jo Doe resigned as Chief Financial Officer of the company.</p>
<p>SIGNATURES</p><p>The registrant has duly caused this report to be signed.</p></body></html>
</TEXT>\n</DOCUMENT>
<DOCUMENT>\n<TYPE>EX-99.1\n<SEQUENCE>2\n<FILENAME>ex991.htm\n<TEXT>\n{RELEASE}\n</TEXT>\n</DOCUMENT>
<DOCUMENT>\n<TYPE>GRAPHIC\n<SEQUENCE>3\n<FILENAME>logo.jpg\n<TEXT>\nbegin 644 logo.jpg\nM_]C_X"""

_DISCUSSION = "Management's Discussion and Analysis of Financial Condition and Results of Operations"
_SALES = "Net sales rose 12% to $440 million, driven by higher prices for pumps."
_RISK = "One customer accounted for 31% of our revenue. A lawsuit could harm our business."
_FILLER = "<div><span>The company has its seat in a town, and keeps its books there as it always has.</span></div>" * 6


def _report(form, *items):
    """With a linked table of contents, as nearly all reports have."""
    contents, body, last = "", "", None
    for place, (part, number, title, text) in enumerate(items):
        if part != last:
            contents += f'<tr><td colspan="3"><a href="#p{part}">PART {part}</a></td></tr>'
            body += f'<div id="p{part}"></div><div><span style="font-weight:700">PART {part}</span></div>'
        cells = (f"Item {number}.", title, place + 3)
        contents += "<tr>" + "".join(f'<td><a href="#i{place}">{cell}</a></td>' for cell in cells) + "</tr>"
        body += f'<div id="i{place}"></div><div><span style="font-weight:700">Item {number}. {title}</span></div>'
        body, last = f"{body}<div><span>{text}</span></div>{_FILLER}", part
    symbol = '<ix:nonNumeric name="dei:TradingSymbol" id="f1">AAA</ix:nonNumeric>'
    cover = f"<div>SECURITIES AND EXCHANGE COMMISSION</div><div>FORM {form}</div><div>{symbol}</div>"
    return f"<?xml version='1.0' encoding='ASCII'?><html><body>{cover}<table>{contents}</table>{body}</body></html>"


TEN_K = _report(
    "10-K",
    ("I", "1", "Business", "We design pumps for water utilities in Europe."),
    ("I", "1A", "Risk Factors", _RISK),
    ("I", "2", "Properties", "We own a plant."),
    ("I", "3", "Legal Proceedings", "There are none."),
    ("II", "7", _DISCUSSION, _SALES),
    ("II", "8", "Financial Statements and Supplementary Data", "They follow."),
)
TEN_Q = _report(
    "10-Q",
    ("I", "1", "Financial Statements", "They follow."),
    ("I", "2", _DISCUSSION, _SALES),
    ("I", "4", "Controls and Procedures", "They work."),
    ("II", "1A", "Risk Factors", _RISK),
    ("II", "2", "Unregistered Sales of Equity Securities and Use of Proceeds", "We bought back shares."),
    ("II", "6", "Exhibits", "They follow."),
)
