//! What a plugin's file says of itself.

use elf::ElfBytes;
use elf::endian::AnyEndian;

/// The major release in a plugin's `plugin_version`. The file is read, not loaded, so none of it runs.
pub(super) fn built_for(library: &[u8]) -> Option<String> {
    let file = ElfBytes::<AnyEndian>::minimal_parse(library).ok()?;
    let (symbols, names) = file.dynamic_symbol_table().ok()??;
    let symbol = symbols
        .iter()
        .find(|symbol| names.get(symbol.st_name as usize).is_ok_and(|name| name == "plugin_version"))?;
    let section = file.section_headers()?.get(symbol.st_shndx.into()).ok()?;
    let offset = usize::try_from(symbol.st_value.checked_sub(section.sh_addr)?).ok()?;
    let bytes = file.section_data(&section).ok()?.0.get(offset..)?.first_chunk()?;
    let version = u32::from_ne_bytes(*bytes);
    Some(format!("{:02}.{:02}", version >> 16, version >> 8 & 0xff))
}
