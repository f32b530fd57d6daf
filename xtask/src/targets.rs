//! Builds and tests for other machines, with the oldest Rust that the crates support.
//!
//! It runs on Debian for x86-64. It installs that Rust from conda-forge with micromamba, and what else
//! it lacks with apt and npm.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, bail};

use crate::{conformance, root, succeed};

const RUST: &str = concat!(env!("CARGO_PKG_RUST_VERSION"), ".0");
const ARM: &str = "aarch64-unknown-linux-gnu";
const WASM: &str = "wasm32-unknown-unknown";
const TARGETS: [&str; 4] = [ARM, "aarch64-apple-darwin", "x86_64-pc-windows-msvc", WASM];

/// Two CPUs that QEMU emulates: with the dot product of bytes, and without it.
const ARM_CPUS: [&str; 2] = ["neoverse-n1", "cortex-a72"];

/// The cases that are emulated: a few of each op that has vector kernels, and of each format of weights.
const ARM_CASES: &str = "conv_with|convinteger|qlinear|gemm_all|matmul|lstm|gru_defaults|gelu_default_2$|softmax_axis_1$\
    |maxpool_2d_pads|attention_4d_gqa$|quantized|then_int8|qdq|qoperator|winograd|mask_10000";

/// With no `steps`, it runs all.
pub(crate) fn run(steps: &[String]) -> Result<()> {
    let all = ["check", "arm", "browser"].map(String::from);
    let toolchain = Toolchain::install()?;
    for step in if steps.is_empty() { &all } else { steps } {
        match step.as_str() {
            "check" => toolchain.check()?,
            "arm" => toolchain.test_on_arm()?,
            "browser" => toolchain.test_in_browser()?,
            other => bail!("there is no step {other:?}; the steps are {all:?}"),
        }
    }
    Ok(())
}

/// Its folder.
struct Toolchain(PathBuf);

impl Toolchain {
    fn install() -> Result<Toolchain> {
        let folder = data().join("cross-rust");
        let micromamba = |action: &str, options: &[&str], package: String| {
            let mut command = Command::new("micromamba");
            command
                .args([action, "--quiet", "--yes", "--channel=conda-forge", "--prefix"])
                .arg(&folder);
            succeed(command.args(options).arg(format!("{package}={RUST}")))
        };
        if !folder.join("bin/cargo").exists() {
            micromamba("create", &[], "rust".into())?;
        }
        for target in
            TARGETS.iter().filter(|target| !folder.join("lib/rustlib").join(target).exists())
        {
            // Their dependencies are those of other systems.
            micromamba("install", &["--no-deps"], format!("rust-std-{target}"))?;
        }
        Ok(Toolchain(folder))
    }

    fn cargo(&self, arguments: &str, target: &str) -> Result<Command> {
        let (bin, path) = (self.0.join("bin"), env::var_os("PATH").unwrap_or_default());
        let mut command = Command::new(bin.join("cargo"));
        command.env("PATH", env::join_paths([bin].into_iter().chain(env::split_paths(&path)))?);
        command.env("CARGO_TARGET_DIR", root().join("target/cross")).env_remove("CARGO");
        command.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc");
        command.args(arguments.split(' ')).args(["--locked", "--target", target]);
        Ok(command)
    }

    /// The libraries, with every feature that needs no C compiler.
    fn check(&self) -> Result<()> {
        for target in TARGETS {
            let features = if target == WASM {
                "inferry/pipeline"
            } else {
                "inferry/pipeline,inferry/generate"
            };
            let server = if target == WASM { "" } else { " -p inferry-server" };
            succeed(
                &mut self
                    .cargo(&format!("check -p inferry{server} --features {features}"), target)?,
            )?;
        }
        Ok(())
    }

    /// The kernels against naive references, and whole models against their frameworks' answers.
    fn test_on_arm(&self) -> Result<()> {
        install("/usr/bin/qemu-aarch64", &["qemu-user"])?;
        install(
            "/usr/aarch64-linux-gnu/lib/libc.so",
            &["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"],
        )?;
        succeed(&mut self.cargo("build -p inferry-cli --no-default-features", ARM)?)?;
        let (binary, emulated) = (output(ARM).join("debug/inferry"), output(ARM).join("emulated"));
        for cpu in ARM_CPUS {
            let runner = format!("qemu-aarch64 -cpu {cpu} -L /usr/aarch64-linux-gnu");
            let tests = "test --quiet -p inferry-kernels --test kernels -p inferry-pipeline --test pipeline";
            let mut command = self.cargo(tests, ARM)?;
            // QEMU itself aborts when a forked child starts a thread.
            command.args(["--", "--skip", "a_forked_child"]);
            succeed(command.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", &runner))?;

            fs::write(&emulated, format!("#!/bin/sh\nexec {runner} \"$BINARY\" \"$@\"\n"))?;
            succeed(Command::new("chmod").arg("+x").arg(&emulated))?;
            let mut checker = conformance::checker(&emulated, &["field"])?;
            succeed(checker.args(["--only", ARM_CASES]).env("BINARY", &binary))?;
        }
        Ok(())
    }

    fn test_in_browser(&self) -> Result<()> {
        let model = minilm()?;
        install("/usr/bin/chromium", &["chromium"])?;
        succeed(&mut self.cargo("build --release -p inferry-browser", WASM)?)?;
        let module = output(WASM).join("release/inferry_browser.wasm");
        for arguments in [&["install", "--no-package-lock", "--silent"][..], &["test"]] {
            let mut npm = Command::new("npm");
            npm.args(["--prefix", "crates/inferry-browser"]).args(arguments);
            succeed(npm.env("MODEL", &model).env("WASM", &module))?;
        }
        Ok(())
    }
}

/// MiniLM's folder, which has its int8 form beside it. Both are downloaded once.
fn minilm() -> Result<PathBuf> {
    const MODELS: [&str; 2] = ["minilm", "minilm-int8"];
    let (zoo, environment) = (data().join("zoo"), data().join("zoo-venv"));
    if !MODELS.iter().all(|name| zoo.join(name).join("case.json").exists()) {
        let python = || Command::new(environment.join("bin/python"));
        let install = "-m pip install --quiet --constraint benches/peers/requirements.txt \
            huggingface_hub onnx onnxruntime tokenizers";
        succeed(Command::new("python3").args(["-m", "venv"]).arg(&environment))?;
        succeed(python().args(install.split(' ')))?;
        succeed(
            python()
                .arg("benches/peers/zoo.py")
                .arg(&zoo)
                .args(MODELS)
                .env("ORT_DISABLE_TELEMETRY", "1"),
        )?;
    }
    Ok(zoo.join(MODELS[0]))
}

fn output(target: &str) -> PathBuf {
    root().join("target/cross").join(target)
}

/// Where large downloads are kept.
fn data() -> PathBuf {
    let usual = || env::home_dir().unwrap_or_default().join(".cache/inferry-data");
    env::var_os("INFERRY_DATA").map_or_else(usual, PathBuf::from)
}

/// Installs Debian's `packages`, unless a file that they bring is there.
fn install(file: &str, packages: &[&str]) -> Result<()> {
    if Path::new(file).exists() {
        return Ok(());
    }
    succeed(Command::new("apt-get").args(["update", "-qq"]))?;
    succeed(
        Command::new("apt-get")
            .args(["install", "-qq", "--yes", "--no-install-recommends"])
            .args(packages),
    )
}
