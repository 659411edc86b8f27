//! Builds the tab's client for wasm32 and packs it with `www`, so that the binary is the whole product.

use std::{
    env,
    fmt::Write as _,
    fs,
    io::Write as _,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use brotlic::{CompressionMode, Quality, WindowSize};
use flate2::{Compression, write::GzEncoder};
use wasm_bindgen_cli_support::Bindgen;

const TARGET: &str = "wasm32-unknown-unknown";
/// Each module's package, and the name that it is served by.
const MODULES: [(&str, &str); 2] =
    [("tabswarm-client", "tabswarm_web"), ("tabswarm-readers", "tabswarm_readers")];

/// What cargo tells this script about the native build, which the nested one must not inherit.
const NATIVE_PREFIXES: [&str; 5] = ["CARGO_CFG_", "CARGO_FEATURE_", "CARGO_MANIFEST_", "CARGO_PKG_", "DEP_"];
const NATIVE_NAMES: &str = "CARGO CLIPPY_ARGS DEBUG HOST NUM_JOBS OPT_LEVEL OUT_DIR PROFILE RUSTC RUSTC_LINKER \
                            RUSTC_WORKSPACE_WRAPPER RUSTDOC RUSTFLAGS TARGET";

fn main() {
    if let Err(error) = build() {
        eprintln!("{error:#}");
        std::process::exit(1);
    }
}

fn build() -> Result<()> {
    let package = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let root = package.ancestors().nth(2).context("this package is outside its repository")?;
    let out = PathBuf::from(env::var("OUT_DIR")?);

    let built = compile(root, &wasm_directory(&out)?)?;
    let mut assets = Assets::new();
    for (package, name) in MODULES {
        let wasm = built.join(package.replace('-', "_")).with_extension("wasm");
        watch_sources(root, &wasm.with_extension("d"))?;
        assets.extend(bind(&wasm, name, &out)?);
    }
    watch(&root.join("www"));
    pack_folder(&root.join("www"), "", &out, &mut assets)?;

    let mut table = String::from("&[\n");
    for (route, file) in assets {
        let [gzip, brotli] = ["gz", "br"].map(|kind| file.with_added_extension(kind));
        writeln!(table, "    ({route:?}, include_bytes!({gzip:?}), include_bytes!({brotli:?})),")?;
    }
    Ok(fs::write(out.join("assets.rs"), table + "]\n")?)
}

/// `wasm` in the target directory. The nested cargo would deadlock in the outer one's, and here every profile
/// shares one build.
fn wasm_directory(out: &Path) -> Result<PathBuf> {
    let build = out.ancestors().find(|folder| folder.ends_with("build"));
    let above_profile = build.and_then(|build| build.ancestors().nth(2)).unwrap_or(out);
    let cross = above_profile.ends_with(env::var("TARGET")?);
    Ok(above_profile.parent().filter(|_| cross).unwrap_or(above_profile).join("wasm"))
}

/// Gives the folder that the modules are in.
fn compile(root: &Path, directory: &Path) -> Result<PathBuf> {
    let bin = toolchain(root)?;
    let program = |name: &str| match &bin {
        Some(bin) => Ok(bin.join(name)),
        None => env::var(name.to_uppercase()).map(PathBuf::from),
    };
    let mut cargo = Command::new(program("cargo")?);
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if NATIVE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || NATIVE_NAMES.split_whitespace().any(|native| native == name)
        {
            cargo.env_remove(name);
        }
    }
    if let Some(bin) = &bin {
        // That compiler's linker is beside it.
        let path = env::var_os("PATH").unwrap_or_default();
        cargo.env("PATH", env::join_paths([bin.clone()].into_iter().chain(env::split_paths(&path)))?);
    }
    let status = cargo
        .args(["build", "--locked", "--profile", "wasm", "--target", TARGET])
        .args(MODULES.iter().flat_map(|(package, _)| ["-p", package]))
        .args(offline().then_some("--offline"))
        .current_dir(root)
        .env("RUSTC", program("rustc")?)
        .env("CARGO_TARGET_DIR", directory)
        .env("CARGO_BUILD_BUILD_DIR", directory)
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128")
        .stdout(Stdio::null())
        .status()
        .context("cargo could not be started for the tab's client")?;
    ensure!(status.success(), "The tab's client, in web/, did not build. The cause is above.");
    Ok(directory.join(TARGET).join("wasm"))
}

/// The folder of another compiler, if the current one lacks the target.
fn toolchain(root: &Path) -> Result<Option<PathBuf>> {
    let query =
        Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    if Path::new(String::from_utf8(query.stdout)?.trim()).is_dir() {
        return Ok(None);
    }
    let found = Command::new("sh")
        .arg(root.join("scripts/wasm-toolchain"))
        .env("CARGO_NET_OFFLINE", offline().to_string())
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("This compiler lacks {TARGET}. Run `rustup target add {TARGET}`"))?;
    ensure!(found.status.success(), "The tab's client cannot be built without {TARGET}.");
    let bin = String::from_utf8(found.stdout)?.trim().to_owned();
    println!(
        "cargo::warning=This compiler lacked {TARGET}, so scripts/wasm-toolchain chose the one in {bin}"
    );
    Ok(Some(bin.into()))
}

/// Cargo does not pass `--offline` on to build scripts, so its command line is read where the system shows it.
fn offline() -> bool {
    #[cfg(target_os = "linux")]
    if let Ok(words) = fs::read_to_string(format!("/proc/{}/cmdline", std::os::unix::process::parent_id()))
        && words
            .split('\0')
            .take_while(|word| *word != "--")
            .any(|word| matches!(word, "--offline" | "--frozen"))
    {
        return true;
    }
    env::var("CARGO_NET_OFFLINE").is_ok_and(|value| value == "true")
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

/// Watches the files that the nested cargo lists, and the manifests, which it leaves out.
fn watch_sources(root: &Path, list: &Path) -> Result<()> {
    let list = fs::read_to_string(list).with_context(|| list.display().to_string())?;
    let (_, sources) = list.split_once(": ").context("cargo listed no sources for the tab's client")?;
    for source in sources.replace("\\ ", "\0").split_whitespace() {
        let source = root.join(source.replace('\0', " "));
        watch(&source);
        if source.ends_with("src/lib.rs") {
            source.ancestors().nth(2).into_iter().for_each(|package| watch(&package.join("Cargo.toml")));
        }
    }
    ["Cargo.toml", "Cargo.lock"].iter().for_each(|name| watch(&root.join(name)));
    Ok(())
}

/// Each asset's route, and its packed files without their `.gz` and `.br`.
type Assets = Vec<(String, PathBuf)>;

fn bind(wasm: &Path, module: &str, out: &Path) -> Result<Assets> {
    let (folder, stamp) = (out.join("pkg"), out.join(format!("{module}.bound")));
    let names = [format!("{module}.js"), format!("{module}_bg.wasm")];
    let assets: Assets = names.iter().map(|name| (format!("/pkg/{name}"), folder.join(name))).collect();
    // Binding and packing are slow, and a change to `www` alone does not need them.
    let built = format!("{:?}", [wasm, &env::current_exe()?].map(|file| fs::metadata(file)?.modified()));
    if fs::read_to_string(&stamp).is_ok_and(|bound| bound == built) {
        return Ok(assets);
    }
    Bindgen::new()
        .input_path(wasm)
        .out_name(module)
        .web(true)?
        .omit_default_module_path(false)
        .remove_name_section(true)
        .remove_producers_section(true)
        .generate(&folder)?;
    assets.iter().try_for_each(|(_, file)| pack(file, file))?;
    fs::write(stamp, built)?;
    Ok(assets)
}

fn pack_folder(folder: &Path, route: &str, out: &Path, assets: &mut Assets) -> Result<()> {
    let mut entries = fs::read_dir(folder)
        .and_then(|entries| entries.collect::<Result<Vec<_>, _>>())
        .with_context(|| folder.display().to_string())?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let name = entry.file_name().to_string_lossy().into_owned();
        let route = format!("{route}/{name}");
        if name.starts_with('.') || name == "node_modules" {
            continue;
        }
        if entry.path().is_dir() {
            pack_folder(&entry.path(), &route, out, assets)?;
        } else {
            let packed = out.join(assets.len().to_string());
            pack(&entry.path(), &packed)?;
            assets.push((route, packed));
        }
    }
    Ok(())
}

/// In both forms, since browsers take brotli only over HTTPS and from their own machine.
fn pack(file: &Path, packed: &Path) -> Result<()> {
    let plain = fs::read(file).with_context(|| file.display().to_string())?;
    let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
    gzip.write_all(&plain)?;
    fs::write(packed.with_added_extension("gz"), gzip.finish()?)?;

    let mut brotli = vec![0; brotlic::compress_bound(plain.len(), Quality::best()).context("no bound")?];
    let (quality, window) = (Quality::best(), WindowSize::default());
    let length = brotlic::compress(&plain, &mut brotli, quality, window, CompressionMode::Generic)?;
    Ok(fs::write(packed.with_added_extension("br"), &brotli[..length])?)
}
