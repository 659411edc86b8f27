//! The `tabswarm` command, with the built-in tasks alone.

fn main() -> std::process::ExitCode {
    tabswarm::main_with(Default::default())
}
