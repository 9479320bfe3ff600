"""What was written against a release keeps working; and each checker sees each kind of break."""

import subprocess

import pytest

from compat import PROGRAMS, RELEASES, answers, command_line, descriptors, sdk

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def test_the_first_release_has_its_fixtures():
    assert "v1" in [release.name for release in RELEASES]


@each_release
def test_every_service_message_and_enum_is_kept(release):
    promised = descriptors.facts((release / "descriptors.pb").read_bytes())
    for package in ("v1", "store.v1", "guest.v1"):
        assert any(fact.startswith(f"snapvm.{package}.") for fact in promised)
    assert sorted(promised - descriptors.facts(descriptors.present())) == []


@each_release
def test_every_command_and_flag_is_kept(release):
    promised = set((release / "command-line.txt").read_text().splitlines())
    assert {"snapctl image build --preset VALUE", "snapvmd --allow-emulation"} <= promised
    assert sorted(promised - command_line.present()) == []


@each_release
def test_a_program_that_uses_the_whole_sdk_has_been_built(release):
    assert "self.CreateSession(" in (release / "sdk.cpp").read_text()
    subprocess.run([PROGRAMS / f"{release.name}-sdk"], check=True)


def edited(text, old, new):
    assert text.count(old) == 1
    return text.replace(old, new)


PROTO = """
syntax = "proto3";
package toy;
service Shop { rpc Buy(Order) returns (stream Receipt); rpc Fill(stream Order) returns (Empty); }
message Order {
  message Line { int32 count = 1; }
  enum Size { SMALL = 0; LARGE = 1; }
  string full_name = 1;
  repeated Line lines = 2;
  optional uint64 limit = 3;
  oneof payment { string card = 4; bool cash = 5; }
  map<string, bytes> notes = 6;
  Size size = 7;
}
message Receipt {}
message Empty {}
message Spare {}
"""


def lost_from_proto(directory, text, name="toy.proto"):
    def facts(path, content):
        path.write_text(content)
        return descriptors.facts(descriptors.compile_protos(directory, [path]))

    return facts(directory / "toy.proto", PROTO) - facts(directory / name, text)


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("package toy", "package game", "toy.Order is a message"),
        ("service Shop", "service Store", "toy.Shop is in"),
        ("rpc Buy", "rpc Get", "Shop.Buy takes"),
        ("Buy(Order)", "Buy(Spare)", "Buy takes one .toy.Order"),
        ("Buy(Order)", "Buy(stream Order)", "Buy takes one"),
        ("stream Order", "Order", "Fill takes a stream"),
        ("stream Receipt", "Receipt", "Buy returns a stream"),
        ("(Empty)", "(stream Empty)", "Fill returns one"),
        ("(Empty)", "(Spare)", "Fill returns one .toy.Empty"),
        ("message Spare {}", "", "Spare is a message"),
        ("string full_name = 1;", "reserved 1;", "full_name has the number 1"),
        ("full_name = 1", 'name = 1 [json_name = "fullName"]', "full_name has the number 1"),
        ("full_name = 1", "full_name = 9", "full_name has the number 1"),
        ("full_name = 1", 'full_name = 1 [json_name = "name"]', "JSON name fullName"),
        ("string full_name", "bytes full_name", "full_name has the type"),
        ("int32 count", "sint32 count", "Order.Line.count has the type"),
        ("Line lines", "Spare lines", "lines has the type"),
        ("<string, bytes>", "<string, string>", "NotesEntry.value has the type"),
        ("repeated Line", "Line", "lines is repeated"),
        ("string full_name", "repeated string full_name", "full_name is a plain field"),
        ("optional uint64", "uint64", "limit is optional"),
        ("oneof payment", "oneof means", "card is in the oneof payment"),
        ("bool cash = 5; }", "} bool cash = 5;", "cash is in the oneof payment"),
        ("Size size = 7;", "oneof one { Size size = 7; }", "size is a plain field"),
        ("LARGE = 1;", "", "Size.LARGE is 1"),
        ("LARGE = 1", "LARGE = 2", "Size.LARGE is 1"),
        ("LARGE = 1", "BIG = 1", "Size.LARGE is 1"),
    ],
)
def test_a_break_of_a_descriptor_is_seen(tmp_path, old, new, lost):
    assert lost in "\n".join(lost_from_proto(tmp_path, edited(PROTO, old, new)))


def test_a_move_to_another_file_is_seen(tmp_path):
    assert "toy.Order is in toy.proto" in lost_from_proto(tmp_path, PROTO, "other.proto")


def test_additions_to_descriptors_are_no_break(tmp_path):
    text = edited(PROTO, "service Shop {", "service Shop { rpc Ask(Empty) returns (Empty);")
    text = edited(text, "LARGE = 1;", "LARGE = 1; HUGE = 2;")
    text = edited(text, "oneof payment {", "oneof new { int32 a = 8; } oneof payment { bool b = 9;")
    assert lost_from_proto(tmp_path, text + "message More {}") == set()


HELP = """Usage: snapctl toy [OPTIONS] SESSION [PATH]

Options:
  -n, --count N    how many
      --quiet      says less
      --env K=V    sets a variable, with an explanation so long that it may be
                   wrapped; may be repeated
"""


def lost_from_help(text):
    old, new = (set(command_line.of_command("snapctl toy", each)) for each in (HELP, text))
    return {fact.removeprefix("snapctl toy ") for fact in old - new}


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("--quiet ", "--silent", {"--quiet"}),
        ("--quiet ", "--quiet N", {"--quiet"}),
        ("--count N", "--count", {"--count VALUE", "--count VALUE is also -n"}),
        ("-n,", "   ", {"--count VALUE is also -n"}),
        ("; may be repeated", "", {"--env VALUE may be repeated"}),
        ("[PATH]", "PATH", {"with operands: 1"}),
        (" [PATH]", "", {"with operands: 2"}),
        ("[OPTIONS] SESSION [PATH]", "COMMAND ...", {"with operands: 1", "with operands: 2"}),
        ("[PATH]", "[FILE]...", set()),
        ("      --quiet      says less", "  -q, --quiet  is silent\n      --new  is new", set()),
    ],
)
def test_just_the_breaks_of_a_command_are_seen(old, new, lost):
    assert lost_from_help(edited(HELP, old, new)) == lost


def test_snapvmd_s_flags_are_read_with_their_values():
    text = "  --check       check it\n  --metrics [HOST:]PORT serve\n  --home DIR    where\n"
    facts = ["snapvmd --check", "snapvmd --metrics VALUE", "snapvmd --home VALUE"]
    assert list(command_line.of_snapvmd(text)) == facts


HEADER = """
namespace snapvm {
struct Options { int first = 0; long second; };
using Callback = void (*)(int);
class Toy {
 public:
  explicit Toy(int size) : size_(size) {}
  static Toy Make(Options options = {});
  long Get(long key, Callback then) const;
 private:
  int size_;
};
bool Free(const Toy& toy);
}
"""


@pytest.mark.parametrize(
    ("old", "new", "builds"),
    [
        ("Callback then", "Callback then, int more = 0", True),
        ("long second;", "long second; int third;", True),
        ("int size_;", "int size_; int hidden_;", True),
        ("Get(", "Fetch(", False),
        ("long Get", "int Get", False),
        ("long key", "int key", False),
        ("then) const", "then)", False),
        ("(*)(int)", "(*)(long)", False),
        ("options = {}", "options", False),
        ("static Toy", "Toy", False),
        ("explicit Toy(int size)", "Toy(int size, int)", False),
        ("long second", "int second", False),
        ("int first = 0; long second;", "long second; int first = 0;", False),
        ("bool Free(const Toy& toy);", "", False),
    ],
)
def test_just_the_breaks_of_an_sdk_stop_its_program(tmp_path, old, new, builds):
    header = tmp_path / "toy.h"
    header.write_text(HEADER)
    program = sdk.program(tmp_path)
    header.write_text(edited(HEADER, old, new))
    compiler = ["c++", "-std=c++20", "-Wconversion", "-Werror", "-fsyntax-only", "-xc++", "-"]
    done = subprocess.run(compiler, input=program, text=True, capture_output=True, cwd=tmp_path)
    assert (done.returncode == 0) == builds, done.stderr


@pytest.mark.parametrize(
    ("new", "places"),
    [
        ({"steps": [{"n": 1, "more": 2}], "extra": 3}, []),
        ({"steps": [{"n": 2}]}, [".steps[0].n"]),
        ({"steps": [{"n": True}]}, [".steps[0].n"]),
        ({"steps": [{}]}, [".steps[0].n"]),
        ({"steps": []}, [".steps"]),
        ({"steps": [{"n": 1}, {"n": 1}]}, [".steps"]),
    ],
)
def test_an_answer_may_gain_fields_and_nothing_else(new, places):
    found = answers.differences({"steps": [{"n": 1}]}, new)
    assert [each.split()[0] for each in found] == places
