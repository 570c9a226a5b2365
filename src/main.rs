fn main() -> std::process::ExitCode {
    gresgate::cli::main()
}
