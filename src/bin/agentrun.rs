fn main() -> std::process::ExitCode {
    agentrun::cli::main()
}
