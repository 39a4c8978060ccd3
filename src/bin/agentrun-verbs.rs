fn main() -> std::process::ExitCode {
    agentrun::cli::verbs_program::main()
}
